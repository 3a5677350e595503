import static org.apache.hadoop.hbase.util.Bytes.toBytes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.cloud.bigtable.hbase.BigtableConfiguration;
import com.google.cloud.bigtable.hbase.BigtableOptionsFactory;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.TableExistsException;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.Append;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.RetriesExhaustedWithDetailsException;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.filter.BinaryComparator;
import org.apache.hadoop.hbase.filter.ColumnPrefixFilter;
import org.apache.hadoop.hbase.filter.Filter;
import org.apache.hadoop.hbase.filter.FilterList;
import org.apache.hadoop.hbase.filter.PrefixFilter;
import org.apache.hadoop.hbase.filter.SingleColumnValueFilter;
import org.apache.hadoop.hbase.filter.ValueFilter;
import org.apache.hadoop.hbase.filter.WhileMatchFilter;
import org.apache.hadoop.hbase.util.Bytes;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInfo;

/**
 * HBase's API through Google's adapter. test_clients.py starts the server and runs these tests.
 * Each has a table of its own name, with the family f, which keeps two versions.
 */
class AdapterTest {
  private static final byte[] F = toBytes("f");
  private static final byte[] Q = toBytes("q");
  private static final byte[] ROW = toBytes("r");

  private static Connection connection;
  private static Admin admin;
  private TableName name;
  private Table table;

  /** Connects to the server whose address is in this environment variable. */
  private static Connection connectTo(String variable) {
    var settings = BigtableConfiguration.configure("hbase", "instance");
    settings.set(BigtableOptionsFactory.BIGTABLE_EMULATOR_HOST_KEY, System.getenv(variable));
    settings.set(BigtableOptionsFactory.BIGTABLE_SNAPSHOT_CLUSTER_ID_KEY, "ebla");
    settings.setBoolean(BigtableOptionsFactory.BIGTABLE_ENABLE_CLIENT_SIDE_METRICS, false);
    return BigtableConfiguration.connect(settings);
  }

  @BeforeAll
  static void connect() throws IOException {
    connection = connectTo("BIGTABLE_EMULATOR_HOST");
    admin = connection.getAdmin();
  }

  @AfterAll
  static void disconnect() throws IOException {
    connection.close();
  }

  @BeforeEach
  void createTable(TestInfo test) throws IOException {
    name = TableName.valueOf(test.getTestMethod().orElseThrow().getName());
    var family = ColumnFamilyDescriptorBuilder.newBuilder(F).setMaxVersions(2).build();
    var schema = TableDescriptorBuilder.newBuilder(name).setColumnFamily(family).build();
    admin.createTable(schema, new byte[][] {toBytes("b")});
    table = connection.getTable(name);
  }

  private static Put put(String key, String qualifier, long millis, String value) {
    return new Put(toBytes(key)).addColumn(F, toBytes(qualifier), millis, toBytes(value));
  }

  /** Each cell as {@code row q@2=v}. */
  private static List<String> cells(Table table, Scan scan) throws IOException {
    var found = new ArrayList<String>();
    try (var rows = table.getScanner(scan)) {
      for (var row : rows) {
        for (var cell : row.rawCells()) {
          String column = Bytes.toString(CellUtil.cloneQualifier(cell));
          String version = cell.getTimestamp() + "=" + Bytes.toString(CellUtil.cloneValue(cell));
          found.add(Bytes.toString(row.getRow()) + " " + column + "@" + version);
        }
      }
    }
    return found;
  }

  private List<String> passing(Filter filter) throws IOException {
    return cells(table, new Scan().setFilter(filter));
  }

  @Test
  void tables() throws IOException {
    var schema = admin.getDescriptor(name);
    assertEquals(2, schema.getColumnFamily(F).getMaxVersions());
    assertThrows(TableExistsException.class, () -> admin.createTable(schema));
    admin.addColumnFamily(name, ColumnFamilyDescriptorBuilder.of("g"));
    assertEquals(2, admin.getDescriptor(name).getColumnFamilyCount());
    assertEquals(2, connection.getRegionLocator(name).getStartKeys().length);
    table.put(put("r", "q", 1, "v"));
    admin.truncateTable(name, true);
    assertFalse(table.exists(new Get(ROW)));
    admin.deleteTable(name);
    assertFalse(admin.tableExists(name));
  }

  @Test
  void versionsAndDeletes() throws IOException {
    for (int version = 1; version <= 3; version++) {
      table.put(put("r", "q", version, "v"));
    }
    assertEquals(List.of("r q@3=v", "r q@2=v"), cells(table, new Scan().readAllVersions()));
    table.delete(new Delete(ROW).addColumn(F, Q, 3));
    assertEquals(List.of("r q@2=v"), cells(table, new Scan().readAllVersions()));
  }

  @Test
  void aBadEntryFailsAlone() throws IOException {
    var batch = List.of(put("a", "q", 1, "v"), new Put(ROW).addColumn(toBytes("typo"), Q, Q));
    var failure = assertThrows(RetriesExhaustedWithDetailsException.class, () -> table.put(batch));
    assertEquals(1, failure.getNumExceptions());
    assertEquals(List.of("a q@1=v"), cells(table, new Scan()));
  }

  @Test
  void filters() throws IOException {
    table.put(
        List.of(
            put("a", "q", 1, "x"),
            put("a", "z", 1, "x"),
            put("b", "q", 1, "y"),
            put("c", "q", 1, "x")));
    var isX = new ValueFilter(CompareOperator.EQUAL, new BinaryComparator(toBytes("x")));
    assertEquals(
        List.of("a z@1=x"), passing(new FilterList(isX, new ColumnPrefixFilter(toBytes("z")))));
    assertEquals(List.of("c q@1=x"), passing(new PrefixFilter(toBytes("c"))));
    assertEquals(
        List.of("b q@1=y"),
        passing(new SingleColumnValueFilter(F, Q, CompareOperator.GREATER, toBytes("x"))));
    // The adapter builds this one from labels and sinks.
    assertEquals(List.of("a q@1=x", "a z@1=x"), passing(new WhileMatchFilter(isX)));
  }

  @Test
  @SuppressWarnings("deprecation") // The adapter has only this form of a conditional.
  void conditionalsAndIncrements() throws IOException {
    var claim = put("r", "q", 1, "me");
    assertTrue(table.checkAndMutate(ROW, F).qualifier(Q).ifNotExists().thenPut(claim));
    assertFalse(table.checkAndMutate(ROW, F).qualifier(Q).ifNotExists().thenPut(claim));
    assertEquals(
        "me!", Bytes.toString(table.append(new Append(ROW).addColumn(F, Q, toBytes("!"))).value()));
    table.incrementColumnValue(ROW, F, toBytes("n"), 21);
    assertEquals(42, table.incrementColumnValue(ROW, F, toBytes("n"), 21));
  }

  @Test
  void scansResume() throws IOException {
    var keys = IntStream.range(0, 600).mapToObj(number -> "%04d".formatted(number)).toList();
    try (var mutator = connection.getBufferedMutator(name)) {
      mutator.mutate(keys.stream().map(key -> put(key, "q", 1, "v".repeat(10_000))).toList());
    }
    try (var cut = connectTo("INTEROP_CUTTING_HOST")) {
      var found = new ArrayList<String>();
      cut.getTable(name)
          .getScanner(new Scan().setReversed(true))
          .forEach(row -> found.add(Bytes.toString(row.getRow())));
      Collections.reverse(found);
      assertEquals(keys, found);
    }
  }

  @Test
  void snapshots() throws IOException {
    table.put(put("r", "q", 1, "kept"));
    admin.snapshot("first", name);
    admin.deleteTable(name);
    admin.cloneSnapshot("first", TableName.valueOf("restored"));
    assertEquals(
        List.of("r q@1=kept"),
        cells(connection.getTable(TableName.valueOf("restored")), new Scan()));
  }
}
