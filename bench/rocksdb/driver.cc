// Drives RocksDB as a wide-column store, by the protocol of ../src/driver.rs.
//
// A cell is one key: row, family, qualifier, then the inverted timestamp, so that the newest
// version sorts first. Usage: driver FOLDER MEMORY_BYTES

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/table.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using rocksdb::Slice;
using Clock = std::chrono::steady_clock;

constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
constexpr uint64_t kTick = 1000;

void Require(bool condition, const char* fault) {
  if (!condition) throw std::runtime_error(fault);
}

void Require(const rocksdb::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

uint64_t Scramble(uint64_t number) {
  number = (number + 1) * kOdd;
  number = (number ^ (number >> 32)) * kOdd;
  return number ^ (number >> 32);
}

// The row at `position` of a scattered pass over `rows`.
uint64_t Permute(uint64_t position, uint64_t rows) {
  const uint64_t mask = std::bit_ceil(rows) - 1;
  const int shift = std::popcount(mask) / 2 + 1;
  do {
    for (int round = 0; round < 3; round++) {
      position = (position + 1) * kOdd & mask;
      position ^= position >> shift;
    }
  } while (position >= rows);
  return position;
}

template <size_t kBytes>
std::array<char, kBytes> Numbered(char letter, uint64_t number) {
  std::array<char, kBytes> name{letter};
  for (size_t digit = kBytes - 1; digit > 0; digit--, number /= 10) {
    name[digit] = static_cast<char>('0' + number % 10);
  }
  return name;
}

using RowKey = std::array<char, 16>;
using Qualifier = std::array<char, 6>;

RowKey KeyOf(uint64_t row) { return Numbered<16>('r', row); }

struct CellKey {
  RowKey row;
  std::array<char, 2> family;
  Qualifier qualifier;
  uint64_t inverted_timestamp;
};
static_assert(sizeof(CellKey) == 32 && std::endian::native == std::endian::little);

template <typename T>
Slice BytesOf(const T& object) {
  return {reinterpret_cast<const char*>(&object), sizeof object};
}

// The keys and values of `ebla bench`, made and checked at the same cost.
class Dataset {
 public:
  Dataset(size_t columns, uint64_t versions, size_t value_bytes)
      : versions_(versions), value_bytes_(value_bytes), value_(value_bytes / 8 + 1) {
    for (size_t column = 0; column < columns; column++) {
      qualifiers_.push_back(Numbered<6>('c', column));
    }
    for (size_t word = 0; word < value_.size(); word++) pad_.push_back(Scramble(word));
  }

  void PutRow(uint64_t row, rocksdb::WriteBatch& batch) {
    ForEachCell(row, [&](const CellKey& key, uint64_t seed) {
      std::ranges::transform(pad_, value_.begin(), [seed](uint64_t pad) { return pad ^ seed; });
      Require(batch.Put(BytesOf(key), {reinterpret_cast<char*>(value_.data()), value_bytes_}));
    });
  }

  // Checks that `cells` is at the start of `row`, and moves it past the row.
  void CheckRow(uint64_t row, rocksdb::Iterator& cells) const {
    ForEachCell(row, [&](const CellKey& key, uint64_t seed) {
      Require(cells.Valid() && cells.key() == BytesOf(key), "a cell is missing");
      Require(Matches(cells.value(), seed), "a value is wrong");
      cells.Next();
    });
  }

 private:
  template <typename Visit>
  void ForEachCell(uint64_t row, Visit visit) const {
    CellKey key{KeyOf(row), {'f', ':'}, {}, 0};
    for (uint64_t column = 0; column < qualifiers_.size(); column++) {
      key.qualifier = qualifiers_[column];
      for (uint64_t timestamp = versions_ * kTick; timestamp > 0; timestamp -= kTick) {
        key.inverted_timestamp = __builtin_bswap64(~timestamp);
        visit(key, Scramble((Scramble(row) + timestamp) ^ (column << 46)));
      }
    }
  }

  bool Matches(Slice value, uint64_t seed) const {
    if (value.size() != value_bytes_) return false;
    const size_t words = value_bytes_ / 8;
    uint64_t flipped_bits = 0;
    for (size_t index = 0; index < words; index++) {
      uint64_t word;
      std::memcpy(&word, value.data() + 8 * index, 8);
      flipped_bits |= word ^ pad_[index] ^ seed;
    }
    const uint64_t tail = pad_[words] ^ seed;
    return flipped_bits == 0 && std::memcmp(value.data() + 8 * words, &tail, value_bytes_ % 8) == 0;
  }

  uint64_t versions_;
  size_t value_bytes_;
  std::vector<Qualifier> qualifiers_;
  std::vector<uint64_t> value_, pad_;
};

// Two memtables share a quarter of the memory. The cache has the rest, and holds indexes too.
rocksdb::Options TunedOptions(size_t memory_bytes) {
  rocksdb::BlockBasedTableOptions table;
  table.block_cache = rocksdb::HyperClockCacheOptions(memory_bytes / 4 * 3, 0).MakeSharedCache();
  table.block_size = 16 << 10;
  table.cache_index_and_filter_blocks = true;
  table.metadata_cache_options.unpartitioned_pinning = rocksdb::PinningTier::kAll;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.whole_key_filtering = false;

  rocksdb::Options options;
  options.create_if_missing = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.prefix_extractor.reset(rocksdb::NewFixedPrefixTransform(sizeof(RowKey)));
  options.memtable_prefix_bloom_size_ratio = 0.02;
  options.compression = rocksdb::kLZ4Compression;
  options.write_buffer_size = memory_bytes / 8;
  options.max_write_buffer_number = 2;
  options.allow_concurrent_memtable_write = false;
  return options;
}

struct Plan {
  std::string operation, pick;
  uint64_t rows, rows_per_step, in_flight, steps_min;
  int64_t nanos;
};

class Table {
 public:
  Table(const std::string& folder, size_t memory_bytes, Dataset dataset)
      : dataset_(std::move(dataset)) {
    const rocksdb::Options options = TunedOptions(memory_bytes);
    Require(rocksdb::DestroyDB(folder, options));
    Require(rocksdb::DB::Open(options, folder, &db_));
  }

  void Flush() {
    Require(db_->Flush({}));
    Require(db_->WaitForCompact({}));
  }

  void Run(const Plan& plan) {
    Require(plan.in_flight == 1, "the driver has one thread");
    const bool writes = plan.operation == "load" || plan.operation == "write";
    const bool scans = plan.operation == "scan";
    const bool uniform = plan.pick == "uniform", scattered = plan.pick == "scattered";
    const auto pick = [&](uint64_t position) {
      return uniform ? random_() % plan.rows : scattered ? Permute(position, plan.rows) : position;
    };
    const uint64_t steps_per_pass = (plan.rows - 1) / plan.rows_per_step + 1;

    std::vector<int64_t> latencies;
    uint64_t operations = 0;
    const auto start = Clock::now(), deadline = start + std::chrono::nanoseconds(plan.nanos);
    auto began = start;
    for (uint64_t step = 0; step < plan.steps_min || began < deadline; step++) {
      const uint64_t first = step % steps_per_pass * plan.rows_per_step;
      const uint64_t end = std::min(plan.rows, first + plan.rows_per_step);
      if (writes) {
        for (uint64_t at = first; at < end; at++) dataset_.PutRow(pick(at), batch_);
        Commit();
      } else if (scans) {
        Scan(first, end);
      } else {
        Read(pick(first));
      }
      operations += end - first;
      const auto ended = Clock::now();
      latencies.push_back(std::chrono::nanoseconds(ended - began).count());
      began = ended;
    }
    row_reader_.reset();

    std::cout << operations << ' ' << std::chrono::nanoseconds(began - start).count();
    for (const size_t per_mille : {500, 990, 999}) {
      const auto nth = latencies.begin() + latencies.size() * per_mille / 1000;
      std::nth_element(latencies.begin(), nth, latencies.end());
      std::cout << ' ' << *nth;
    }
    std::cout << std::endl;
  }

 private:
  void Commit() {
    rocksdb::WriteOptions synced;
    synced.sync = true;
    Require(db_->Write(synced, &batch_));
    batch_.Clear();
  }

  // Refreshing one iterator sees the latest writes, and costs less than making another.
  void Read(uint64_t row) {
    if (row_reader_) {
      Require(row_reader_->Refresh());
    } else {
      rocksdb::ReadOptions one_row;
      one_row.prefix_same_as_start = true;
      row_reader_.reset(db_->NewIterator(one_row));
    }
    Check(*row_reader_, row, row + 1);
  }

  void Scan(uint64_t first, uint64_t end) {
    const RowKey end_key = KeyOf(end);
    const Slice bound = BytesOf(end_key);
    rocksdb::ReadOptions range;
    range.total_order_seek = true;
    range.iterate_upper_bound = &bound;
    range.fill_cache = false;
    Check(*std::unique_ptr<rocksdb::Iterator>(db_->NewIterator(range)), first, end);
  }

  void Check(rocksdb::Iterator& cells, uint64_t first, uint64_t end) const {
    cells.Seek(BytesOf(KeyOf(first)));
    for (uint64_t row = first; row < end; row++) dataset_.CheckRow(row, cells);
    Require(cells.status());
    Require(!cells.Valid(), "a cell lies past the end of the read");
  }

  Dataset dataset_;
  std::unique_ptr<rocksdb::DB> db_;
  std::unique_ptr<rocksdb::Iterator> row_reader_;
  rocksdb::WriteBatch batch_;
  std::mt19937_64 random_;
};

void Serve(const std::string& folder, size_t memory_bytes) {
  std::unique_ptr<Table> table;
  for (std::string request; std::cin >> request;) {
    if (request == "reset") {
      size_t columns, versions, value_bytes;
      Require(!!(std::cin >> columns >> versions >> value_bytes), "malformed reset");
      table.reset();
      table = std::make_unique<Table>(folder, memory_bytes, Dataset(columns, versions, value_bytes));
      std::cout << "ok" << std::endl;
    } else if (table && request == "flush") {
      table->Flush();
      std::cout << "ok" << std::endl;
    } else {
      Plan plan;
      std::cin >> plan.operation >> plan.pick >> plan.rows >> plan.rows_per_step >>
          plan.in_flight >> plan.steps_min >> plan.nanos;
      Require(table && request == "run" && std::cin, "malformed request");
      table->Run(plan);
    }
  }
}

}  // namespace

int main(int count, char** arguments) try {
  Require(count == 3, "usage: driver FOLDER MEMORY_BYTES");
  Serve(arguments[1], std::stoull(arguments[2]));
} catch (const std::exception& error) {
  std::cerr << "RocksDB: " << error.what() << '\n';
  return 1;
}
