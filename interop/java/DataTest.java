import static com.google.cloud.bigtable.data.v2.models.Filters.FILTERS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.api.gax.rpc.NotFoundException;
import com.google.cloud.bigtable.data.v2.models.BulkMutation;
import com.google.cloud.bigtable.data.v2.models.ConditionalRowMutation;
import com.google.cloud.bigtable.data.v2.models.Filters.Filter;
import com.google.cloud.bigtable.data.v2.models.MutateRowsException;
import com.google.cloud.bigtable.data.v2.models.Mutation;
import com.google.cloud.bigtable.data.v2.models.Range.TimestampRange;
import com.google.cloud.bigtable.data.v2.models.ReadModifyWriteRow;
import com.google.cloud.bigtable.data.v2.models.RowMutationEntry;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class DataTest extends Harness {
  private static final String NEW = "a f:q@2000=new";
  private static final String OLD = "a f:q@1000=old";
  private static final String GEE = "a g:x@0=gee";
  private static final String BEE = "b f:q@0=bee";

  private void fill() {
    data.mutateRow(row("a").setCell("f", "q", 2000, "new").setCell("f", "q", 1000, "old"));
    data.mutateRow(row("a").setCell("g", "x", 0, "gee"));
    data.mutateRow(row("b").setCell("f", "q", 0, "bee"));
  }

  private List<String> passing(Filter filter) {
    return cells(everything().filter(filter));
  }

  @Test
  void writesAndDeletes() {
    fill();
    data.mutateRow(row("a").deleteCells("f", bytes("q"), TimestampRange.create(2000, 3000)));
    data.mutateRow(row("a").deleteFamily("g"));
    data.mutateRow(row("b").setCell("f", "now", "v").deleteRow());
    assertThrows(NotFoundException.class, () -> data.mutateRow(row("a").setCell("typo", "q", "v")));
    assertEquals(List.of(OLD), cells(everything()));
  }

  @Test
  void aBadEntryFailsAlone() {
    var batch = BulkMutation.create(table);
    for (String family : List.of("f", "typo", "g")) {
      batch.add(family, Mutation.create().setCell(family, "q", 0, "v"));
    }
    var failure = assertThrows(MutateRowsException.class, () -> data.bulkMutateRows(batch));
    assertEquals(
        List.of(1), failure.getFailedMutations().stream().map(it -> it.getIndex()).toList());
    assertEquals(List.of("f f:q@0=v", "g g:q@0=v"), cells(everything()));
  }

  @Test
  void filtersAndRanges() {
    fill();
    var newest = FILTERS.limit().cellsPerColumn(1);
    var inF = FILTERS.family().exactMatch("f");
    assertEquals(List.of(NEW, BEE), passing(FILTERS.chain().filter(inF).filter(newest)));
    var either = FILTERS.interleave().filter(FILTERS.value().regex(".ld"));
    assertEquals(List.of(OLD, GEE), passing(either.filter(FILTERS.qualifier().exactMatch("x"))));
    var hasG = FILTERS.condition(FILTERS.family().exactMatch("g"));
    assertEquals(List.of("b f:q@0="), passing(hasG.otherwise(FILTERS.value().strip())));
    assertEquals(List.of(OLD), passing(FILTERS.timestamp().exact(1000L)));
    assertEquals(List.of(BEE), cells(everything().rowKey("absent").range("aa", "c")));
    assertEquals(List.of(BEE, NEW, OLD, GEE), cells(everything().reversed(true)));
    var samples = data.sampleRowKeys(table);
    assertEquals(List.of(bytes("b"), bytes("")), samples.stream().map(it -> it.getKey()).toList());
  }

  @Test
  void conditionalsAndIncrements() {
    var claim =
        ConditionalRowMutation.create(table, "r")
            .condition(FILTERS.qualifier().exactMatch("owner"))
            .otherwise(Mutation.create().setCell("f", "owner", "me"));
    assertFalse(data.checkAndMutateRow(claim));
    assertTrue(data.checkAndMutateRow(claim));
    var change =
        ReadModifyWriteRow.create(table, "r").append("f", "owner", "!").increment("g", "n", 21);
    data.readModifyWriteRow(change);
    var cells = data.readModifyWriteRow(change).getCells();
    assertEquals(bytes("me!!"), cells.get(0).getValue());
    assertEquals(42, cells.get(1).getValue().asReadOnlyByteBuffer().getLong());
  }

  @Test
  void scansResume() throws Exception {
    var keys = IntStream.range(0, 600).mapToObj(number -> "%04d".formatted(number)).toList();
    var batcher = data.newBulkMutationBatcher(table);
    keys.forEach(
        key -> batcher.add(RowMutationEntry.create(key).setCell("f", "q", "v".repeat(10_000))));
    batcher.close();
    try (var cut = dataClient("INTEROP_CUTTING_HOST")) {
      var found = new ArrayList<String>();
      cut.readRows(everything().limit(550)).forEach(row -> found.add(row.getKey().toStringUtf8()));
      assertEquals(keys.subList(0, 550), found);
      found.clear();
      cut.readRows(everything().reversed(true))
          .forEach(row -> found.add(row.getKey().toStringUtf8()));
      Collections.reverse(found);
      assertEquals(keys, found);
    }
  }
}
