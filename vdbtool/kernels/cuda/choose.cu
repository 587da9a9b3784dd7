// Choose rows by a condition, and keep those that were chosen.
//
// The choice is a bit for each row, in plain masks of 512. The condition is a Program, which
// kernels/program.py describes. It is interpreted, so a new one costs no compiling: every thread
// takes the same branches, and a step's decoding is shared among several rows.
#include "chosen.cuh"

constexpr int STACK_DEPTH = 16;

enum Op : u8 {
    LOAD, ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, LESS, AT_MOST, GREATER, AT_LEAST, EQUAL,
    UNEQUAL, AND, OR, PUSH, NEGATE, ABS, TO_FLOAT, TO_FLOAT32, IS_IN
};
enum Source : u8 { STACK, CONSTANT, I8, I16, I32, I64, U8, U16, U32, F32, F64 };

struct __align__(16) Instruction {
    u8 op;
    u8 source;
    u8 is_float;
    u32 stride;   // a column's bytes from row to row. IS_IN: its members, which follow as constants
    i64 operand;  // a constant's bits, or a column's address
};

// A thread's numbers. Each is an i64, or the bits of an f64.
struct Values {
    i64 of[ROWS_PER_THREAD];
};

__device__ inline i64 bits_of(f64 number) { return __double_as_longlong(number); }
__device__ inline i64 bits_of(i64 number) { return number; }
__device__ inline i64 bits_of(bool truth) { return truth; }

template <typename T>
__device__ inline T from_bits(i64 bits) {
    if constexpr (IS_FLOAT<T>) return __longlong_as_double(bits);
    else return bits;
}

template <typename Stored, typename Wide>
__device__ inline Values load_column(const Instruction& step, const WarpRows& rows) {
    Values values;
    FOR_EACH_ROW {
        const i64 address = step.operand + rows.clamped(item) * step.stride;
        values.of[item] = bits_of(Wide(*reinterpret_cast<const Stored*>(address)));
    }
    return values;
}

__device__ inline Values load_operand(const Instruction& step, const WarpRows& rows) {
    switch (step.source) {
    case I8: return load_column<i8, i64>(step, rows);
    case I16: return load_column<i16, i64>(step, rows);
    case I32: return load_column<i32, i64>(step, rows);
    case U8: return load_column<u8, i64>(step, rows);
    case U16: return load_column<u16, i64>(step, rows);
    case U32: return load_column<u32, i64>(step, rows);
    case F32: return load_column<f32, f64>(step, rows);
    case I64:
    case F64: return load_column<i64, i64>(step, rows);
    }
    Values values;
    FOR_EACH_ROW values.of[item] = step.operand;
    return values;
}

// Python's remainders, which have the divisor's sign. Whole numbers leave 0 over a divisor of 0.
__device__ __noinline__ i64 floored_remainder(i64 a, i64 b) {
    const i64 rest = b == 0 || b == -1 ? 0 : a % b;
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

__device__ __noinline__ f64 floored_remainder(f64 a, f64 b) {
    const f64 rest = fmod(a, b);
    if (rest == 0) return copysign(0.0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

// Whole numbers wrap as NumPy's do, which C++ promises only without a sign.
__device__ inline i64 sum(i64 a, i64 b) { return u64(a) + u64(b); }
__device__ inline f64 sum(f64 a, f64 b) { return a + b; }
__device__ inline i64 negated(i64 a) { return -u64(a); }
__device__ inline f64 negated(f64 a) { return -a; }

template <typename T>
__device__ inline bool is_member(T value, const Instruction* members, u32 count) {
    const auto member = [&](i64 i) { return from_bits<T>(members[i].operand); };
    const i64 place = partition_point(0, count, [&](i64 i) { return member(i) < value; });
    return place < count && member(place) == value;
}

template <typename T, typename Work>
__device__ inline void each(Values& left, const Values& right, Work work) {
    FOR_EACH_ROW left.of[item] =
        bits_of(work(from_bits<T>(left.of[item]), from_bits<T>(right.of[item])));
}

// left = left OP right, for each row.
template <typename T>
__device__ inline void apply(const Instruction& step, const Instruction* next, Values& left,
                             const Values& right) {
    switch (step.op) {
    case LOAD: left = right; return;
    case ADD: return each<T>(left, right, [](T a, T b) { return sum(a, b); });
    case SUBTRACT: return each<T>(left, right, [](T a, T b) { return sum(a, negated(b)); });
    case REMAINDER: return each<T>(left, right, [](T a, T b) { return floored_remainder(a, b); });
    case LESS: return each<T>(left, right, [](T a, T b) { return a < b; });
    case AT_MOST: return each<T>(left, right, [](T a, T b) { return a <= b; });
    case GREATER: return each<T>(left, right, [](T a, T b) { return a > b; });
    case AT_LEAST: return each<T>(left, right, [](T a, T b) { return a >= b; });
    case EQUAL: return each<T>(left, right, [](T a, T b) { return a == b; });
    case UNEQUAL: return each<T>(left, right, [](T a, T b) { return a != b; });
    case NEGATE: return each<T>(left, right, [](T a, T) { return negated(a); });
    case IS_IN:
        return each<T>(left, right, [&](T a, T) { return is_member(a, next, step.stride); });
    }
    if constexpr (IS_FLOAT<T>) {
        switch (step.op) {
        case MULTIPLY: return each<T>(left, right, [](T a, T b) { return a * b; });
        case DIVIDE: return each<T>(left, right, [](T a, T b) { return a / b; });
        case ABS: return each<T>(left, right, [](T a, T) { return fabs(a); });
        case TO_FLOAT32: return each<T>(left, right, [](T a, T) { return f64(f32(a)); });
        }
    } else {
        switch (step.op) {
        case AND: return each<T>(left, right, [](T a, T b) { return a & b; });
        case OR: return each<T>(left, right, [](T a, T b) { return a | b; });
        case ABS: return each<T>(left, right, [](T a, T) { return a < 0 ? negated(a) : a; });
        case TO_FLOAT: return each<T>(left, right, [](T a, T) { return f64(a); });
        }
    }
}

// A warp owns 128 rows and their four words. It is launched over whole masks, so that the bits
// after the last row are cleared. Only a nested condition touches the stack, which is in L1.
KERNEL evaluate(const Instruction* __restrict__ program, i64 length, i64 count, u32* words) {
    const WarpRows rows(count);
    if (rows.first / 512 * 512 >= count) return;
    Values value{}, stack[STACK_DEPTH];
    for (int at = 0, depth = 0; at < length;) {
        const Instruction step = program[at++];
        if (step.op == PUSH) {
            stack[depth++] = value;
            continue;
        }
        Values operand = value;
        if (step.source == STACK) value = stack[--depth];
        else operand = load_operand(step, rows);
        if (step.is_float) apply<f64>(step, program + at, value, operand);
        else apply<i64>(step, program + at, value, operand);
        if (step.op == IS_IN) at += step.stride;
    }
    FOR_EACH_ROW {
        const u32 word = __ballot_sync(ALL_LANES, rows.exists(item) && value.of[item]);
        if (lane_index() == 0) words[rows.first / WARP + item] = word;
    }
}

// Rows of `width` units. A warp copies each 32 rows' units in order, so both ends are coalesced.
template <typename Unit>
__device__ inline void keep_units(const Unit* in, i64 count, u32 width, const Choice& choice,
                                  Unit* out) {
    const WarpRows rows(count);
    if (rows.first >= count) return;
    const WarpChoice chosen(choice, rows);
    for (u32 i = lane_index(); i < WARP * width; i += WARP) {
        const u32 row = i / width, unit = i - row * width;
        Unit held[ROWS_PER_THREAD];
        FOR_EACH_ROW if (chosen.has(item, row))
            held[item] = in[(rows.first + item * WARP) * width + i];
        FOR_EACH_ROW if (chosen.has(item, row))
            out[chosen.place(item, row) * width + unit] = held[item];
    }
}

KERNEL keep_rows(const void* in, i64 count, i64 width, i64 unit_bytes,
                 const __grid_constant__ Choice choice, void* out) {
    if (unit_bytes == 1) keep_units((const u8*)in, count, width, choice, (u8*)out);
    if (unit_bytes == 2) keep_units((const u16*)in, count, width, choice, (u16*)out);
    if (unit_bytes == 4) keep_units((const u32*)in, count, width, choice, (u32*)out);
    if (unit_bytes == 8) keep_units((const u64*)in, count, width, choice, (u64*)out);
}
