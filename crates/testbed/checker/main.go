// Command checker has Porcupine decide whether the history of a fault run is linearizable.
//
// Its one argument is a file with a call on each line, as tests/faults/history.rs writes them. It
// prints the key of each row whose calls fit no order, and draws the first few beside the file. It
// fails only if it cannot decide.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	timePerRow  = time.Minute
	drawingsMax = 5
)

// A row is three cells in two families. One that is absent counts as 0.
type row struct{ A, B, Count int64 }

// A call that has no End has no answer either, and may take effect at any later time.
type call struct {
	Key    string
	Client int
	Start  int64
	End    *int64
	Kind   string

	Value, Expected, Amount int64

	Seen    row
	Matched bool
	Sum     int64
}

// step says whether a row could have answered the call so, and what it holds afterwards.
func step(state row, c call) (bool, row) {
	written, isOpen := row{c.Value, c.Value, state.Count}, c.End == nil
	switch c.Kind {
	case "read":
		return c.Seen == state, state
	case "write":
		return true, written
	case "swap":
		if state.A == c.Expected {
			return isOpen || c.Matched, written
		}
		return isOpen || !c.Matched, state
	case "add":
		state.Count += c.Amount
		return isOpen || c.Sum == state.Count, state
	}
	panic("no such kind of call: " + c.Kind)
}

func describe(c call) string {
	text, answer := c.Kind, any(c.Seen)
	switch c.Kind {
	case "write":
		text, answer = fmt.Sprint("write ", c.Value), "done"
	case "swap":
		text, answer = fmt.Sprint("swap ", c.Expected, " for ", c.Value), c.Matched
	case "add":
		text, answer = fmt.Sprint("add ", c.Amount), c.Sum
	}
	if c.End == nil {
		answer = "unknown"
	}
	return fmt.Sprint(text, ": ", answer)
}

var model = porcupine.Model{
	Init:              func() any { return row{} },
	Step:              func(state, input, _ any) (bool, any) { return step(state.(row), input.(call)) },
	DescribeOperation: func(input, _ any) string { return describe(input.(call)) },
}

func load(path string) (map[string][]porcupine.Operation, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	rows := map[string][]porcupine.Operation{}
	for decoder.More() {
		var c call
		if err := decoder.Decode(&c); err != nil {
			return nil, err
		}
		operation := porcupine.Operation{ClientId: c.Client, Input: c, Call: c.Start, Return: math.MaxInt64}
		if c.End != nil {
			operation.Return = *c.End
		}
		rows[c.Key] = append(rows[c.Key], operation)
	}
	return rows, nil
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: checker HISTORY")
	}
	path := os.Args[1]
	rows, err := load(path)
	if err != nil {
		log.Fatal(err)
	}
	drawings := 0
	for key, calls := range rows {
		switch result, info := porcupine.CheckOperationsVerbose(model, calls, timePerRow); result {
		case porcupine.Unknown:
			log.Fatalf("no verdict on row %s in %v", key, timePerRow)
		case porcupine.Illegal:
			fmt.Println(key)
			if drawings++; drawings <= drawingsMax {
				if err := porcupine.VisualizePath(model, info, path+"."+key+".html"); err != nil {
					log.Fatal(err)
				}
			}
		}
	}
}
