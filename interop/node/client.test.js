// Google's Node.js client against Ebla. test_clients.py starts the server and runs these tests.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Bigtable } = require("@google-cloud/bigtable");

const NOT_FOUND = 5;
const ALREADY_EXISTS = 6;

function connect(t, options = {}) {
  // Left on, metrics go to Google even from an emulator's client.
  const client = new Bigtable({ projectId: "node", metricsEnabled: false, ...options });
  t.after(() => client.close());
  return client;
}

/** A table that is named after the test, with the families f and g. */
async function newTable(t) {
  const instance = connect(t).instance("instance");
  const [table] = await instance.createTable(t.name, {
    families: ["f", "g"],
    splits: [Buffer.from("b")],
  });
  return table;
}

function entry(key, family, qualifier, timestamp, value) {
  return { key, data: { [family]: { [qualifier]: { timestamp, value } } } };
}

/** Each cell as `row f:q@2000=v`. */
async function cells(table, options = {}) {
  const [rows] = await table.getRows(options);
  return rows.flatMap((row) =>
    Object.entries(row.data).flatMap(([family, columns]) =>
      Object.entries(columns).flatMap(([qualifier, versions]) =>
        versions.map((it) => `${row.id} ${family}:${qualifier}@${it.timestamp}=${it.value}`),
      ),
    ),
  );
}

const [NEW, OLD, GEE, BEE] = [
  "a f:q@2000=new",
  "a f:q@1000=old",
  "a g:x@1000=gee",
  "b f:q@1000=bee",
];

async function filledTable(t) {
  const table = await newTable(t);
  await table.insert([
    entry("a", "f", "q", 2000, "new"),
    entry("a", "f", "q", 1000, "old"),
    entry("a", "g", "x", 1000, "gee"),
    entry("b", "f", "q", 1000, "bee"),
  ]);
  return table;
}

test("tables", async (t) => {
  const table = await filledTable(t);
  await assert.rejects(table.create(), { code: ALREADY_EXISTS });
  await table.family("g").delete();
  await table.family("f").setMetadata({ rule: { versions: 1 } });
  const [families] = await table.getFamilies();
  assert.deepEqual(
    families.map((it) => [it.id, it.metadata.gcRule.maxNumVersions]),
    [["f", 1]],
  );
  await table.deleteRows("b");
  assert.deepEqual(await cells(table), [NEW]);
  assert.deepEqual(await table.waitForReplication(), [true]);
  assert.deepEqual(await table.testIamPermissions("bigtable.tables.get"), [
    ["bigtable.tables.get"],
  ]);
  await table.delete();
  assert.deepEqual(await table.exists(), [false]);
});

test("writes-and-deletes", async (t) => {
  const table = await filledTable(t);
  await table.row("a").deleteCells(["g"]);
  await table.row("b").save({ f: { now: "v" } });
  await table.row("b").delete();
  assert.deepEqual(await cells(table), [NEW, OLD]);
});

test("a-bad-entry-fails-alone", async (t) => {
  const table = await newTable(t);
  const batch = ["f", "typo", "g"].map((family) => entry(family, family, "q", 1000, "v"));
  await assert.rejects(table.insert(batch), (failure) => {
    assert.deepEqual(
      failure.errors.map((it) => it.code),
      [NOT_FOUND],
    );
    return true;
  });
  assert.deepEqual(await cells(table), ["f f:q@1000=v", "g g:q@1000=v"]);
});

test("filters-and-ranges", async (t) => {
  const table = await filledTable(t);
  for (const [options, expected] of [
    [{ filter: [{ family: "f" }, { column: { cellLimit: 1 } }] }, [NEW, BEE]],
    [{ filter: { interleave: [[{ value: /.ld/ }], [{ column: "x" }]] } }, [OLD, GEE]],
    [
      { filter: { condition: { test: [{ family: "g" }], fail: [{ value: { strip: true } }] } } },
      ["b f:q@1000="],
    ],
    [{ filter: { row: { cellOffset: 2 } } }, [GEE]],
    [{ keys: ["b", "absent"] }, [BEE]],
    [{ prefix: "a", limit: 1 }, [NEW, OLD, GEE]],
  ]) {
    assert.deepEqual(await cells(table, options), expected);
  }
  const [samples] = await table.sampleRowKeys();
  assert.deepEqual(
    samples.map((it) => String(it.key)),
    ["b", ""],
  );
});

test("conditionals-and-increments", async (t) => {
  const row = (await newTable(t)).row("r");
  const onNoMatch = [{ method: "insert", data: { f: { owner: "me" } } }];
  for (const expected of [false, true]) {
    const [matched] = await row.filter({ column: "owner" }, { onNoMatch });
    assert.equal(matched, expected);
  }
  await row.createRules({ column: "f:owner", append: "!" });
  await row.increment("g:n", 21);
  assert.equal((await row.increment("g:n", 21))[0], 42);
  assert.equal((await row.get(["f:owner"]))[0].f.owner[0].value, "me!");
});

/** What the client has no words for goes through the generated client beneath it. */
function call(table, client, method, reqOpts) {
  return new Promise((resolve, reject) => {
    const settle = (error, reply) => (error ? reject(error) : resolve(reply));
    table.bigtable.request({ client, method, reqOpts, gaxOpts: {} }, settle);
  });
}

test("aggregates", async (t) => {
  const table = await newTable(t);
  const valueType = { aggregateType: { inputType: { int64Type: {} }, sum: {} } };
  const modifications = [{ id: "sum", create: { valueType } }];
  await call(table, "BigtableTableAdminClient", "modifyColumnFamilies", {
    name: table.name,
    modifications,
  });
  const cell = {
    familyName: "sum",
    columnQualifier: { rawValue: Buffer.from("n") },
    timestamp: { rawTimestampMicros: 0 },
  };
  const mutations = [4, 38].map((intValue) => ({ addToCell: { ...cell, input: { intValue } } }));
  await call(table, "BigtableClient", "mutateRow", {
    tableName: table.name,
    rowKey: Buffer.from("r"),
    mutations,
  });
  assert.deepEqual(await cells(table), ["r sum:n@0=42"]);
});

test("scans-resume", async (t) => {
  const keys = Array.from({ length: 600 }, (_, number) => String(number).padStart(4, "0"));
  const table = await newTable(t);
  await table.insert(keys.map((key) => entry(key, "f", "q", 1000, "v".repeat(10_000))));
  const cut = connect(t, { apiEndpoint: process.env.INTEROP_CUTTING_HOST });
  const [rows] = await cut.instance("instance").table(t.name).getRows({ limit: 550 });
  assert.deepEqual(
    rows.map((row) => row.id),
    keys.slice(0, 550),
  );
});

test("backups", async (t) => {
  const table = await filledTable(t);
  const expireTime = new Date(Date.now() + 24 * 60 * 60 * 1000);
  const [backup, creating] = await table.createBackup("first", { expireTime });
  await creating.promise();
  await table.delete();
  const [listed] = await table.instance.getBackups();
  assert.deepEqual(
    listed.map((it) => it.id),
    ["first"],
  );
  const [restored, restoring] = await backup.restore("restored");
  await restoring.promise();
  await backup.delete();
  assert.deepEqual(await cells(restored), [NEW, OLD, GEE, BEE]);
});

test("instances", async (t) => {
  const client = connect(t, { projectId: "node-instances" });
  const clusters = [{ id: "main", location: "here", nodes: 1 }];
  const [instance, creating] = await client.createInstance("shop", { clusters });
  await creating.promise();
  await instance.setMetadata({ displayName: "Store" });
  assert.equal((await client.getInstances())[0][0].metadata.displayName, "Store");
  assert.deepEqual(
    (await instance.getClusters())[0].map((it) => it.id),
    ["main"],
  );

  const [profile] = await instance.createAppProfile("batch", { routing: instance.cluster("main") });
  await profile.setMetadata({ description: "At night" });
  assert.equal((await instance.getAppProfiles())[0][0].metadata.description, "At night");
  await profile.delete();
  await instance.delete();
  assert.deepEqual((await client.getInstances())[0], []);
});
