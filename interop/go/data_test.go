package interop

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/bigtable"
	"google.golang.org/grpc/codes"
)

func TestWritesAndDeletes(t *testing.T) {
	table, ctx := newTable(t), t.Context()
	write := set("f", "q", 1000, "old")
	write.Set("f", "q", 2000, []byte("new"))
	write.Set("g", "", 0, nil)
	succeeds(t, table.Apply(ctx, "r", write))
	equal(t, cells(t, table, everything), []string{"r f:q@2000=new", "r f:q@1000=old", "r g:@0="})

	remove := bigtable.NewMutation()
	remove.DeleteTimestampRange("f", "q", 2000, 3000)
	remove.DeleteCellsInFamily("g")
	succeeds(t, table.Apply(ctx, "r", remove))
	failsWith(t, codes.NotFound, table.Apply(ctx, "r", set("typo", "q", 0, "v")))
	equal(t, cells(t, table, everything), []string{"r f:q@1000=old"})
}

func TestABadEntryFailsAlone(t *testing.T) {
	table := newTable(t)
	writes := []*bigtable.Mutation{set("f", "q", 0, "1"), set("typo", "q", 0, "2"), set("f", "q", 0, "3")}
	outcomes := must(table.ApplyBulk(t.Context(), []string{"a", "b", "c"}, writes))
	failsWith(t, codes.NotFound, outcomes[1])
	equal(t, cells(t, table, everything), []string{"a f:q@0=1", "c f:q@0=3"})
}

func TestFiltersAndRanges(t *testing.T) {
	table := newTable(t)
	keys := []string{"a", "a", "a", "b"}
	writes := []*bigtable.Mutation{
		set("f", "q", 2000, "new"), set("f", "q", 1000, "old"), set("g", "x", 0, "gee"), set("f", "q", 0, "bee"),
	}
	equal(t, must(table.ApplyBulk(t.Context(), keys, writes)), nil)
	newer, older, gee, bee := "a f:q@2000=new", "a f:q@1000=old", "a g:x@0=gee", "b f:q@0=bee"
	for _, it := range []struct {
		filter bigtable.Filter
		want   []string
	}{
		{bigtable.ChainFilters(bigtable.FamilyFilter("f"), bigtable.LatestNFilter(1)), []string{newer, bee}},
		{bigtable.InterleaveFilters(bigtable.ValueFilter(".ld"), bigtable.ColumnFilter("x")), []string{older, gee}},
		{bigtable.ConditionFilter(bigtable.FamilyFilter("g"), nil, bigtable.StripValueFilter()), []string{"b f:q@0="}},
		{bigtable.TimestampRangeFilterMicros(1000, 2000), []string{older}},
		{bigtable.CellsPerRowOffsetFilter(2), []string{gee}},
	} {
		equal(t, cells(t, table, everything, bigtable.RowFilter(it.filter)), it.want)
	}
	equal(t, cells(t, table, bigtable.RowList{"b", "absent"}), []string{bee})
	equal(t, cells(t, table, everything, bigtable.ReverseScan()), []string{bee, newer, older, gee})
	equal(t, must(table.SampleRowKeys(t.Context())), []string{"b"})
}

func TestConditionalsAndIncrements(t *testing.T) {
	table, ctx := newTable(t), t.Context()
	for _, want := range []bool{false, true} {
		var matched bool
		claim := bigtable.NewCondMutation(bigtable.ColumnFilter("owner"), nil, set("f", "owner", 0, "me"))
		succeeds(t, table.Apply(ctx, "r", claim, bigtable.GetCondMutationResult(&matched)))
		equal(t, matched, want)
	}
	change := bigtable.NewReadModifyWrite()
	change.AppendValue("f", "owner", []byte("!"))
	change.Increment("g", "n", 21)
	must(table.ApplyReadModifyWrite(ctx, "r", change))
	row := must(table.ApplyReadModifyWrite(ctx, "r", change))
	equal(t, string(row["f"][0].Value), "me!!")
	equal(t, binary.BigEndian.Uint64(row["g"][0].Value), 42)
}

func TestAggregates(t *testing.T) {
	of := func(aggregator bigtable.Aggregator) bigtable.Family {
		return bigtable.Family{ValueType: bigtable.AggregateType{Input: bigtable.Int64Type{}, Aggregator: aggregator}}
	}
	families := map[string]bigtable.Family{
		"sum": of(bigtable.SumAggregator{}), "unique": of(bigtable.HllppUniqueCountAggregator{}),
	}
	table, ctx := newTableOf(t, families), t.Context()
	add := bigtable.NewMutation()
	for _, number := range []int64{4, 9, 4} {
		add.AddIntToCell("sum", "n", 0, number)
		add.AddIntToCell("unique", "n", 0, number)
	}
	succeeds(t, table.Apply(ctx, "r", add))
	row := must(table.ReadRow(ctx, "r"))
	equal(t, binary.BigEndian.Uint64(row["sum"][0].Value), 17)

	merge := bigtable.NewMutation()
	for family := range families {
		merge.MergeBytesToCell(family, "n", 0, row[family][0].Value)
	}
	succeeds(t, table.Apply(ctx, "r", merge))
	merged := must(table.ReadRow(ctx, "r"))
	equal(t, binary.BigEndian.Uint64(merged["sum"][0].Value), 34)
	equal(t, merged["unique"], row["unique"])
}

func TestScansResume(t *testing.T) {
	var keys []string
	var writes []*bigtable.Mutation
	for number := range 600 {
		keys = append(keys, fmt.Sprintf("%04d", number))
		writes = append(writes, set("f", "q", 0, strings.Repeat("v", 10_000)))
	}
	equal(t, must(newTable(t).ApplyBulk(t.Context(), keys, writes)), nil)

	t.Setenv("BIGTABLE_EMULATOR_HOST", os.Getenv("INTEROP_CUTTING_HOST"))
	table := open(t, t.Name())
	scan := func(options ...bigtable.ReadOption) (found []string) {
		succeeds(t, table.ReadRows(t.Context(), everything, func(row bigtable.Row) bool {
			found = append(found, row.Key())
			return true
		}, options...))
		return found
	}
	equal(t, scan(bigtable.LimitRows(550)), keys[:550])
	slices.Reverse(keys)
	equal(t, scan(bigtable.ReverseScan()), keys)
}
