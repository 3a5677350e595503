import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.LongStream;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Durability;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.io.encoding.DataBlockEncoding;

/** Drives HBase through its own client, by the protocol of ../src/driver.rs. */
final class Driver {
  private static final TableName TABLE = TableName.valueOf("bench");
  private static final byte[] FAMILY = {'f'};
  private static final long ODD = 0x9e3779b97f4a7c15L;
  private static final long TICK = 1000;

  private final Connection connection;
  private Dataset dataset;

  private Driver(Connection connection) {
    this.connection = connection;
  }

  public static void main(String[] arguments) {
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    try (Connection connection = ConnectionFactory.createConnection(HBaseConfiguration.create())) {
      var driver = new Driver(connection);
      for (String line = requests.readLine(); line != null; line = requests.readLine()) {
        System.out.println(driver.answer(line.split(" ")));
      }
    } catch (IOException | ExecutionException | InterruptedException | RuntimeException error) {
      error.printStackTrace();
      System.exit(1);
    }
  }

  private String answer(String[] words)
      throws IOException, ExecutionException, InterruptedException {
    try (Admin admin = connection.getAdmin()) {
      switch (words[0]) {
        case "run" -> {
          return run(new Plan(words));
        }
        case "reset" -> reset(admin, new Dataset(words));
        case "flush" -> admin.flush(TABLE);
        default -> throw new IllegalArgumentException("unknown request " + words[0]);
      }
      return "ok";
    }
  }

  /** Blocks are of Ebla's size, with an index of their rows, which makes a get cheaper. */
  private void reset(Admin admin, Dataset next) throws IOException {
    if (dataset != null) {
      admin.disableTable(TABLE);
      admin.deleteTable(TABLE);
    }
    dataset = next;
    var family =
        ColumnFamilyDescriptorBuilder.newBuilder(FAMILY)
            .setMaxVersions(dataset.versions)
            .setBlocksize(16 << 10)
            .setDataBlockEncoding(DataBlockEncoding.ROW_INDEX_V1);
    admin.createTable(
        TableDescriptorBuilder.newBuilder(TABLE)
            .setColumnFamily(family.build())
            .setDurability(Durability.FSYNC_WAL)
            .build());
  }

  /** Each request in flight has a thread, as in HBase's own PerformanceEvaluation. */
  private String run(Plan plan) throws ExecutionException, InterruptedException {
    var nextStep = new AtomicLong();
    var operations = new LongAdder();
    long start = System.nanoTime();
    Callable<LongStream> worker =
        () -> {
          LongStream.Builder latencies = LongStream.builder();
          try (Table table = connection.getTable(TABLE)) {
            while (true) {
              long step = nextStep.getAndIncrement();
              long began = System.nanoTime();
              if (step >= plan.stepsMin && began - start >= plan.nanos) {
                return latencies.build();
              }
              operations.add(step(table, plan, step));
              latencies.add(System.nanoTime() - began);
            }
          }
        };
    ExecutorService threads = Executors.newFixedThreadPool(plan.inFlight);
    var finished = threads.invokeAll(Collections.nCopies(plan.inFlight, worker));
    long elapsed = System.nanoTime() - start;
    threads.shutdown();

    LongStream.Builder all = LongStream.builder();
    for (Future<LongStream> latencies : finished) {
      latencies.get().forEach(all);
    }
    long[] sorted = all.build().sorted().toArray();
    var answer = new StringBuilder().append(operations).append(' ').append(elapsed);
    for (double quantile : new double[] {0.5, 0.99, 0.999}) {
      answer.append(' ').append(sorted[(int) (sorted.length * quantile)]);
    }
    return answer.toString();
  }

  /** Takes one step, and returns how many rows it covered. */
  private long step(Table table, Plan plan, long step) throws IOException {
    long first = step % ((plan.rows - 1) / plan.rowsPerStep + 1) * plan.rowsPerStep;
    long end = Math.min(plan.rows, first + plan.rowsPerStep);
    switch (plan.operation) {
      case "load" -> {
        List<Put> batch = new ArrayList<>();
        LongStream.range(first, end).forEach(at -> batch.add(dataset.put(plan.row(at))));
        table.put(batch);
      }
      case "write" -> table.put(dataset.put(plan.row(first)));
      case "read" -> {
        long row = plan.row(first);
        dataset.check(row, table.get(new Get(key(row)).readAllVersions()));
      }
      case "scan" -> {
        var scan = new Scan().withStartRow(key(first)).withStopRow(key(end)).readAllVersions();
        try (ResultScanner results = table.getScanner(scan.setCacheBlocks(false))) {
          for (long row = first; row < end; row++) {
            dataset.check(row, results.next());
          }
          require(results.next() == null, end);
        }
      }
      default -> throw new IllegalArgumentException("unknown operation " + plan.operation);
    }
    return end - first;
  }

  private static void require(boolean right, long row) {
    if (!right) {
      throw new IllegalStateException("wrong answer for the row " + row);
    }
  }

  private static byte[] key(long row) {
    return numbered('r', 16, row);
  }

  private static byte[] numbered(char letter, int bytes, long number) {
    byte[] name = new byte[bytes];
    name[0] = (byte) letter;
    for (int digit = bytes - 1; digit > 0; digit--, number /= 10) {
      name[digit] = (byte) ('0' + number % 10);
    }
    return name;
  }

  private static long scramble(long number) {
    long spread = (number + 1) * ODD;
    spread = (spread ^ (spread >>> 32)) * ODD;
    return spread ^ (spread >>> 32);
  }

  private record Plan(
      String operation,
      String pick,
      long rows,
      long rowsPerStep,
      int inFlight,
      long stepsMin,
      long nanos) {
    Plan(String[] words) {
      this(
          words[1],
          words[2],
          Long.parseLong(words[3]),
          Long.parseLong(words[4]),
          Integer.parseInt(words[5]),
          Long.parseLong(words[6]),
          Long.parseLong(words[7]));
    }

    long row(long position) {
      return switch (pick) {
        case "uniform" -> ThreadLocalRandom.current().nextLong(rows);
        case "scattered" -> permute(position);
        default -> position;
      };
    }

    private long permute(long number) {
      int bits = Long.SIZE - Long.numberOfLeadingZeros(rows - 1);
      do {
        for (int round = 0; round < 3; round++) {
          number = (number + 1) * ODD & ((1L << bits) - 1);
          number ^= number >>> (bits / 2 + 1);
        }
      } while (number >= rows);
      return number;
    }
  }

  /** The keys and values of `ebla bench`. */
  private static final class Dataset {
    private final int columns;
    private final int versions;
    private final int valueBytes;
    private final long[] pad;

    Dataset(String[] words) {
      columns = Integer.parseInt(words[1]);
      versions = Integer.parseInt(words[2]);
      valueBytes = Integer.parseInt(words[3]);
      pad = LongStream.rangeClosed(0, valueBytes / 8).map(Driver::scramble).toArray();
    }

    Put put(long row) {
      var put = new Put(key(row));
      for (int column = 0; column < columns; column++) {
        for (long timestamp = TICK; timestamp <= versions * TICK; timestamp += TICK) {
          put.addColumn(FAMILY, numbered('c', 6, column), timestamp, value(row, column, timestamp));
        }
      }
      return put;
    }

    void check(long row, Result result) {
      require(result != null && result.size() == columns * versions, row);
      require(Arrays.equals(result.getRow(), key(row)), row);
      for (int index = 0; index < result.size(); index++) {
        Cell cell = result.rawCells()[index];
        int column = index / versions;
        require(CellUtil.matchingColumn(cell, FAMILY, numbered('c', 6, column)), row);
        long timestamp = (versions - index % versions) * TICK;
        require(CellUtil.matchingValue(cell, value(row, column, timestamp)), row);
      }
    }

    private byte[] value(long row, long column, long timestamp) {
      long seed = scramble((scramble(row) + timestamp) ^ (column << 46));
      ByteBuffer words = ByteBuffer.allocate(8 * pad.length).order(ByteOrder.LITTLE_ENDIAN);
      for (long word : pad) {
        words.putLong(word ^ seed);
      }
      return Arrays.copyOf(words.array(), valueBytes);
    }
  }
}
