import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.api.gax.rpc.InvalidArgumentException;
import com.google.cloud.bigtable.admin.v2.models.GCRules;
import com.google.cloud.bigtable.admin.v2.models.ModifyColumnFamiliesRequest;
import com.google.cloud.bigtable.admin.v2.models.Type;
import com.google.cloud.bigtable.admin.v2.models.Type.Aggregate.Aggregator.Hll;
import com.google.cloud.bigtable.data.v2.models.Value;
import com.google.protobuf.ByteString;
import com.google.zetasketch.HyperLogLogPlusPlus;
import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Aggregate families. Sketches are held to ZetaSketch, the library that defines them. */
class AggregateTest extends Harness {
  @BeforeEach
  void addFamilies() {
    var keepAll = GCRules.GCRULES.defaultRule();
    admin.modifyFamilies(
        ModifyColumnFamiliesRequest.of(id)
            .addFamily("sum", keepAll, Type.int64Sum())
            .addFamily("numbers", keepAll, Type.int64Hll())
            .addFamily("names", keepAll, Type.Aggregate.create(Type.rawBytes(), Hll.create())));
  }

  private ByteString cell(String key) {
    return data.readRow(table, key).getCells().get(0).getValue();
  }

  private void merge(String key, HyperLogLogPlusPlus<?> sketch) {
    var state = ByteString.copyFrom(sketch.serializeToByteArray());
    data.mutateRow(row(key).mergeToCell("numbers", "q", 0, state));
  }

  private static HyperLogLogPlusPlus<Long> sketchOf(long first, long count, int precision) {
    var sketch = new HyperLogLogPlusPlus.Builder().normalPrecision(precision).buildForLongs();
    for (long number = first; number < first + count; number++) {
      sketch.add(number);
    }
    return sketch;
  }

  /** The bytes must be the same, but for the count of inputs, which is the second field. */
  private static void assertSameSketch(HyperLogLogPlusPlus<?> expected, ByteString cell) {
    assertEquals(afterCount(expected.serializeToByteArray()), afterCount(cell.toByteArray()));
    assertEquals(expected.result(), HyperLogLogPlusPlus.forProto(cell.toByteArray()).result());
  }

  private static ByteString afterCount(byte[] sketch) {
    int last = 3;
    while (sketch[last] < 0) {
      last++;
    }
    return ByteString.copyFrom(Arrays.copyOfRange(sketch, last + 1, sketch.length));
  }

  @Test
  void sumsAddAndMerge() {
    data.mutateRow(row("r").addToCell("sum", "q", 0, 4).addToCell("sum", "q", 0, 17));
    data.mutateRow(row("r").mergeToCell("sum", "q", 0, cell("r")));
    assertEquals(42, cell("r").asReadOnlyByteBuffer().getLong());
  }

  @Test
  void numbersMakeTheLibrarysSketch() {
    int added = 0;
    for (int count : new int[] {1, 1_000, 15_000, 60_000}) {
      var write = row("r");
      while (added < count) {
        write.addToCell("numbers", "q", 0, added++ - 500);
      }
      data.mutateRow(write);
      assertSameSketch(sketchOf(-500, count, 15), cell("r"));
    }
  }

  @Test
  void bytesOfEveryLengthMakeTheLibrarysSketch() {
    var expected = new HyperLogLogPlusPlus.Builder().buildForBytes();
    var random = new Random(1);
    var write = row("r");
    for (int length = 0; length < 400; length++) {
      var name = new byte[length];
      random.nextBytes(name);
      expected.add(name);
      var input = Value.rawValue(ByteString.copyFrom(name));
      write.addToCell("names", Value.rawValue(bytes("q")), Value.rawTimestamp(0), input);
    }
    data.mutateRow(write);
    assertSameSketch(expected, cell("r"));
  }

  @Test
  void theLibrarysSketchesMergeAsItMergesThem() {
    for (int count : new int[] {300, 50_000}) {
      for (int precision : new int[] {12, 15, 18}) {
        String key = count + "/" + precision;
        var expected = sketchOf(0, 200, 15);
        merge(key, expected);
        var other = sketchOf(100, count, precision);
        merge(key, other);
        expected.merge(other);
        assertSameSketch(expected, cell(key));
      }
    }
  }

  @Test
  void aSketchOfOtherValuesIsRefused() {
    var strings = new HyperLogLogPlusPlus.Builder().buildForStrings();
    var refusal = assertThrows(InvalidArgumentException.class, () -> merge("r", strings));
    assertTrue(refusal.getMessage().contains("not 64-bit numbers"), refusal.getMessage());
  }
}
