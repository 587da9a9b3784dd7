// A stable radix sort of u32 keys, each with a row of WIDTH numbers of type UNIT, in one
// cooperative launch. It reads and writes each once per digit.
//
// First come the histograms of all digits. In each pass, a block takes a batch of consecutive rows,
// orders them in shared memory, and learns where they go by looking back at what earlier batches
// have published (Adinets and Merrill's "Onesweep").
//
// A batch leaves as a short run for each digit, and the ragged ends of those runs cost as much as
// their bytes. So batches are large, and between passes a key and its row are one record.
//
// variants: UNIT=u32|u32|u8|u16|u64 WIDTH=1|3|3|1|1 ITEMS=16|8|10|16|5
#include "common.cuh"

constexpr int DIGIT_BITS = 9;  // at most
constexpr int DIGITS = 1 << DIGIT_BITS;
constexpr int MAX_PASSES = 4;
constexpr int THREADS = DIGITS;  // thread d looks after digit d
constexpr int TEAMS = THREADS / WARP;
constexpr int BATCH = THREADS * ITEMS;
constexpr u32 ABSENT = DIGITS;  // the digit of a row that is left out, or is past the end

#define FOR_EACH_ITEM _Pragma("unroll") for (int item = 0; item < ITEMS; ++item)

// A row, and in the last word its key less the base.
template <bool IS_WIDE> struct RecordOf { using Type = uint2; };
template <> struct RecordOf<true> { using Type = uint4; };
using Record = RecordOf<(sizeof(UNIT) * WIDTH > 4)>::Type;
static_assert(sizeof(UNIT) * WIDTH + sizeof(u32) <= sizeof(Record), "a row is too wide");

__device__ inline u32 key_of(const uint2& record) { return record.y; }
__device__ inline u32 key_of(const uint4& record) { return record.w; }

// Room for all records, in two parts, since arrays that are idle for a while can hold some.
struct Buffer {
    Record* head;
    Record* tail;  // record i is at tail[i], from `split` on
    i64 split;     // a multiple of BATCH

    __device__ Record* at(u32 i) const { return (i < u32(split) ? head : tail) + i; }
};

// Keys that do not lie from `base` to `base + span` are left out, with their rows.
struct Sorting {
    const u32* keys;
    const UNIT* rows;  // null stands for 0, 1, 2, ...
    u32* keys_out;     // or else:
    u32* starts;       // where each key's run begins, and where the last one ends
    UNIT* rows_out;
    Buffer odd, even;  // for a pass after which so many are left
    u32 count, kept;
    u32 base, span;
    i32 bits, passes;
};

// It starts as zeros. `status` has an entry for each batch and digit: | tag: 32 | count: 32 |.
// In pass p, tag 2p + 1 marks the batch's own count and 2p + 2 the place after its last row, so
// the entries of earlier passes read as not yet published and need no clearing.
struct Progress {
    u32 histogram[MAX_PASSES][DIGITS];
    u32 next_batch[32];
    u32 arrivals[32];
    u64 status[1];
};

// A block's dynamic shared memory.
struct Staging {
    Record records[BATCH];  // as they came
    union {
        u32 counts[MAX_PASSES][DIGITS];
        u16 places[TEAMS][DIGITS + 8];  // each warp's count of a digit, then where those rows go
        u16 order[BATCH];
    };
};

template <typename T>
__device__ inline void clear(T& shared) {
    for (int i = threadIdx.x; i < sizeof(T) / 16; i += THREADS)
        reinterpret_cast<uint4*>(&shared)[i] = {};
    __syncthreads();
}

__device__ inline void count_digits(const Sorting& sort, Staging& staging, Progress* progress) {
    constexpr int HELD = 16;
    clear(staging.counts);
    const Stretch stretch = block_stretch<THREADS>(sort.count);
    for (i64 first = stretch.begin + threadIdx.x; first < stretch.end; first += HELD * THREADS) {
        const int left = min(stretch.end - first, i64(HELD * THREADS));
        u32 keys[HELD];
#pragma unroll
        for (int i = 0; i < HELD; ++i)
            if (i * THREADS < left) keys[i] = (sort.keys + first)[i * THREADS] - sort.base;
#pragma unroll
        for (int i = 0; i < HELD; ++i) {
            if (i * THREADS >= left || keys[i] > sort.span) continue;
#pragma unroll
            for (int pass = 0; pass < MAX_PASSES; ++pass, keys[i] >>= sort.bits)
                if (pass < sort.passes)
                    atomicAdd(&staging.counts[pass][bits_below(keys[i], sort.bits)], 1u);
        }
    }
    __syncthreads();
    for (int pass = 0; pass < sort.passes; ++pass)
        if (const u32 count = staging.counts[pass][threadIdx.x])
            post_add(&progress->histogram[pass][threadIdx.x], count);
}

// The lanes whose `bit` is zero, or else not zero, as this lane's is. Ranking is most of a pass,
// and from C++ the compiler makes twice as many instructions of this.
__device__ inline u32 lanes_alike(u32 bit) {
    u32 alike;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1;"
                 "  @!p not.b32 %0, %0; }"
                 : "=r"(alike)
                 : "r"(bit));
    return alike;
}

// The lanes that hold the same digit. A vote for each bit beats __match_any_sync on varied digits.
__device__ inline u32 same_digit(u32 digit) {
    u32 peers = ALL_LANES;
#pragma unroll
    for (int bit = 0; bit <= DIGIT_BITS; bit += 2) {
        const u32 a = lanes_alike(digit & 1 << bit), b = lanes_alike(digit & 2 << bit);
        asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(peers) : "r"(a), "r"(b));  // peers & a & b
    }
    return peers;
}

// One block's work in one pass. A warp has consecutive rows of a batch, and a lane every 32nd.
struct Pass {
    const Sorting& sort;
    Staging& staging;
    u32* shifts;  // for each digit, from a place in the ordered batch to one in the output
    Progress* progress;
    int number;

    __device__ u32 length() const { return number ? sort.kept : sort.count; }
    __device__ u32 digit(u32 key) const { return bits_below(key >> number * sort.bits, sort.bits); }
    __device__ u32 own() const { return warp_index() * WARP * ITEMS + lane_index(); }
    __device__ const Buffer& written_by(int pass) const {
        return (sort.passes - pass) % 2 ? sort.even : sort.odd;
    }

    // Stages a batch, and gives its digits. Streaming loads leave the L2 cache to the output.
    __device__ void load(u32 batch, u32 (&digits)[ITEMS]) const {
        const i64 first = i64(batch) * BATCH + own();
        const int left = min(length() - first, i64(BATCH));
        Record records[ITEMS] = {};
        if (number) {
            const Record* source = written_by(number - 1).at(batch * BATCH) + own();
            FOR_EACH_ITEM if (item * WARP < left) records[item] = __ldcs(source + item * WARP);
        } else {
            FOR_EACH_ITEM {
                const bool exists = item * WARP < left;
                UNIT row[WIDTH] = {UNIT(first + item * WARP)};
                for (int k = 0; k < WIDTH; ++k)
                    if (exists && sort.rows)
                        row[k] = __ldcs(sort.rows + first * WIDTH + (item * WARP * WIDTH + k));
                u32 words[sizeof(Record) / 4] = {};
                memcpy(words, row, sizeof(row));
                if (exists) words[sizeof(Record) / 4 - 1] = __ldcs(sort.keys + first + item * WARP);
                words[sizeof(Record) / 4 - 1] -= sort.base;
                memcpy(&records[item], words, sizeof(Record));
            }
        }
        FOR_EACH_ITEM {
            const u32 key = key_of(records[item]), found = digit(key);
            digits[item] = (item * WARP < left) & (key <= sort.span) ? found : ABSENT;
            staging.records[own() + item * WARP] = records[item];
        }
    }

    // Where this batch's rows of the thread's digit begin. Batch 0 only ever publishes its end.
    __device__ u32 look_back(int batch) const {
        const volatile u64* status = progress->status + threadIdx.x;
        const u32 own_tag = 2 * number + 1;
        constexpr int LOOK = 2;  // entries at a time
        for (u32 place = 0;;) {
            u64 seen[LOOK];
#pragma unroll
            for (int i = 0; i < LOOK; ++i)
                seen[i] = status[i64(max(batch - 1 - i, 0)) << sort.bits];
#pragma unroll
            for (int i = 0; i < LOOK && seen[i] >> 32 >= own_tag; ++i, --batch) {
                place += u32(seen[i]);
                if (seen[i] >> 32 > own_tag) return place;
            }
        }
    }

    __device__ void publish(u32 batch, bool is_end, u32 count) const {
        volatile u64* status = progress->status + (i64(batch) << sort.bits) + threadIdx.x;
        *status = u64(2 * number + 1 + is_end) << 32 | count;
    }

    // Fills in the batch's `order` and `shifts`, and gives its size.
    __device__ u32 order(u32 batch) const {
        u32 held[ITEMS];  // | place: 16 | digit: 16 |
        load(batch, held);
        clear(staging.places);

        // Rank each row among its warp's rows of the same digit.
        u16* places = staging.places[warp_index()];
        const u32 earlier_lanes = (1u << lane_index()) - 1;
        FOR_EACH_ITEM {
            const u32 peers = same_digit(held[item]);
            const u32 rank = places[held[item]] + __popc(peers & earlier_lanes);
            __syncwarp();
            if ((peers & ~earlier_lanes) == earlier_lanes + 1) places[held[item]] = rank + 1;
            __syncwarp();
            held[item] += rank << 16;
        }
        __syncthreads();

        // Thread d publishes the batch's count of digit d, and gives each warp its place.
        const bool has_digit = threadIdx.x >> sort.bits == 0;
        u32 count = 0, size, unused;
        for (int team = 0; team < TEAMS; ++team) count += staging.places[team][threadIdx.x];
        if (batch && has_digit) publish(batch, false, count);
        const u32 local_start = block_exclusive_sum<TEAMS>(count, size);
        for (u32 team = 0, place = local_start; team < TEAMS; ++team) {
            const u32 rows = staging.places[team][threadIdx.x];
            staging.places[team][threadIdx.x] = place;
            place += rows;
        }
        __syncthreads();
        FOR_EACH_ITEM held[item] += places[u16(held[item])] << 16;
        __syncthreads();
        FOR_EACH_ITEM
        if (!(held[item] & ABSENT)) staging.order[held[item] >> 16] = own() + item * WARP;

        const u32* totals = progress->histogram[number];
        u32 start = batch ? 0 : block_exclusive_sum<TEAMS>(totals[threadIdx.x], unused);
        if (has_digit) {
            if (batch) start = look_back(batch);
            publish(batch, true, start + count);
        }
        shifts[threadIdx.x] = start - local_start;
        __syncthreads();
        return size;
    }

    __device__ void write_records(u32 size) const {
        const Buffer target = written_by(number);
        FOR_EACH_ITEM {
            const u32 i = item * THREADS + threadIdx.x;
            if (i >= size) continue;
            const Record record = staging.records[staging.order[i]];
            *target.at(shifts[digit(key_of(record))] + i) = record;
        }
    }

    // A lane places a row, but stores every 32nd number of its warp's rows, which is coalesced.
    __device__ void write_results(u32 size) const {
#pragma unroll 4
        for (u32 first = warp_index() * WARP; first < size; first += THREADS) {
            const u32 i = min(first + lane_index(), size - 1), from = staging.order[i];
            const u32 key = key_of(staging.records[from]), place = shifts[digit(key)] + i;
            const bool is_head = __shfl_up_sync(ALL_LANES, key, 1) != key || lane_index() == 0;
            if (sort.keys_out) sort.keys_out[place] = key + sort.base;
            else if (is_head) post_min(sort.starts + key, place);
#pragma unroll
            for (int round = 0; round < WIDTH; ++round) {
                const u32 number = round * WARP + lane_index(), lane = number / WIDTH;
                const u32 source = WIDTH > 1 ? __shfl_sync(ALL_LANES, from, lane) : from;
                const u64 target = WIDTH > 1 ? __shfl_sync(ALL_LANES, place, lane) : place;
                const UNIT* row = reinterpret_cast<const UNIT*>(staging.records + source);
                sort.rows_out[target * WIDTH + number % WIDTH] = row[number % WIDTH];
            }
        }
    }
};

KERNEL __launch_bounds__(THREADS, 2)
    sort_rows(const __grid_constant__ Sorting sort, Progress* progress) {
    extern __shared__ uint4 dynamic_shared[];
    __shared__ u32 shifts[DIGITS], ticket;
    Staging& staging = *reinterpret_cast<Staging*>(dynamic_shared);
    for (i64 i = thread_index(); sort.starts && i <= sort.span + 1ll; i += thread_count())
        sort.starts[i] = sort.kept;
    count_digits(sort, staging, progress);

    for (Pass pass{sort, staging, shifts, progress, 0}; pass.number < sort.passes; ++pass.number) {
        sync_grid(progress->arrivals);
        while (true) {  // batches are taken in order, so every one that we wait for is under way
            if (threadIdx.x == 0) ticket = atomicAdd(&progress->next_batch[pass.number], 1u);
            __syncthreads();
            if (i64(ticket) * BATCH >= pass.length()) break;
            const u32 size = pass.order(ticket);
            if (pass.number + 1 < sort.passes) pass.write_records(size);
            else pass.write_results(size);
        }
    }
}
