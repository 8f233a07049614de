/* The passes are plain loops over blocks that fit the first-level cache, written so that the compiler vectorises them.
 *
 * On aarch64 that gives NEON. On x86-64 each pass is compiled twice, and the AVX2 copy runs if the processor has it.
 */
#include "passes.h"

#include <math.h>
#include <string.h>

#if defined(__x86_64__) && !defined(GOLDEN_BASELINE)
#include <immintrin.h>
#define WITH_AVX2 __attribute__((target("avx2,f16c")))
/* Every processor with AVX2 has F16C too, and older compilers cannot ask for that one. */
#define HAS_AVX2 __builtin_cpu_supports("avx2")
#else
#define WITH_AVX2
#define HAS_AVX2 0
#endif

/* A function must be inlined to be compiled with its caller's instructions. */
#define INLINE static inline __attribute__((always_inline))
/* Copies of these in every caller would only make the build slow. */
#define APART static __attribute__((noinline))

/* A sum is kept in LANES parts, since the compiler may not reorder floating additions by itself. */
enum { BLOCK = 512, LANES = 8 };

static const size_t WIDTHS[KINDS] = {2, 2, 4, 8, 2};
static const uint32_t INFINITY_BITS = 0x7F800000;

/* ---- Byte planes ---- */

INLINE void join_of_width(
    const unsigned char *restrict planes, size_t plane, unsigned char *restrict elements, size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++)
        for (size_t byte = 0; byte < width; byte++)
            elements[i * width + byte] = planes[byte * plane + i];
}

/* One plane at a time, because the compiler cannot tell that the planes do not overlap. */
#define SPLIT_AS(Element)                                                           \
    for (size_t byte = 0; byte < sizeof(Element); byte++)                           \
        for (size_t i = at; i < stop; i++) {                                        \
            Element element;                                                        \
            memcpy(&element, elements + i * sizeof element, sizeof element);        \
            planes[byte * plane + i] = (unsigned char)(element >> 8 * byte);        \
        }

/* The loops are vectorised only where their width is a constant. */
INLINE void join(const unsigned char *planes, size_t plane, unsigned char *elements, size_t count, size_t width)
{
    if (width == 1) memcpy(elements, planes, count);
    else if (width == 2) join_of_width(planes, plane, elements, count, 2);
    else if (width == 4) join_of_width(planes, plane, elements, count, 4);
    else join_of_width(planes, plane, elements, count, 8);
}

INLINE void split(
    const unsigned char *restrict elements, size_t count, unsigned char *restrict planes, size_t plane, size_t width)
{
    for (size_t at = 0; at < count; at += BLOCK) {
        size_t stop = count - at < BLOCK ? count : at + BLOCK;
        if (width == 1) SPLIT_AS(uint8_t)
        else if (width == 2) SPLIT_AS(uint16_t)
        else if (width == 4) SPLIT_AS(uint32_t)
        else SPLIT_AS(uint64_t)
    }
    for (size_t byte = 0; byte < width; byte++)
        memset(planes + byte * plane + count, 0, plane - count);
}

WITH_AVX2 APART void join_avx2(const unsigned char *planes, size_t plane, unsigned char *into, size_t count, size_t width)
{
    join(planes, plane, into, count, width);
}

APART void join_baseline(const unsigned char *planes, size_t plane, unsigned char *into, size_t count, size_t width)
{
    join(planes, plane, into, count, width);
}

WITH_AVX2 APART void split_avx2(const unsigned char *from, size_t count, unsigned char *planes, size_t plane, size_t width)
{
    split(from, count, planes, plane, width);
}

/* ---- Stored numbers ---- */

INLINE float float_of(uint32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

INLINE uint32_t bits_of(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

INLINE uint16_t two_bytes(const unsigned char *bytes, size_t i)
{
    uint16_t bits;
    memcpy(&bits, bytes + 2 * i, sizeof bits);
    return bits;
}

INLINE float float_of_half(uint16_t half)
{
#ifdef __aarch64__
    __fp16 number;
    memcpy(&number, &half, sizeof number);
    return number;
#else
    uint32_t size = half & 0x7FFFu, sign = (uint32_t)(half & 0x8000u) << 16;
    uint32_t subnormal = bits_of((float)(int32_t)size * 0x1p-24f);
    uint32_t normal = (size << 13) + (112u << 23), non_finite = size << 13 | INFINITY_BITS;
    return float_of(sign | (size < 0x400 ? subnormal : size < 0x7C00 ? normal : non_finite));
#endif
}

WITH_AVX2 static size_t halves_by_instruction(const unsigned char *halves, size_t count, float *floats)
{
    size_t done = 0;
#if defined(__x86_64__) && !defined(GOLDEN_BASELINE)
    for (; done + 8 <= count; done += 8)
        _mm256_storeu_ps(floats + done, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(halves + 2 * done))));
#else
    (void)halves, (void)count, (void)floats;
#endif
    return done;
}

/* The bytes of `count` numbers from place `at` on, element by element. Planes are joined into `room`. */
INLINE const unsigned char *bytes_at(const Numbers *numbers, size_t at, size_t count, unsigned char *room, bool avx2)
{
    size_t width = WIDTHS[numbers->kind];
    if (!numbers->in_planes) return numbers->bytes + (numbers->first + at) * width;
    (avx2 ? join_avx2 : join_baseline)(numbers->bytes + numbers->first + at, numbers->length / width, room, count, width);
    return room;
}

/* For the kinds that a float holds exactly. */
INLINE void read_floats(const Numbers *numbers, size_t at, size_t count, float *restrict floats, bool avx2)
{
    unsigned char room[BLOCK * sizeof(double)];
    const unsigned char *bytes = bytes_at(numbers, at, count, room, avx2);
    if (numbers->kind == FLOAT32)
        memcpy(floats, bytes, count * sizeof(float));
    else if (numbers->kind == BFLOAT16)
        for (size_t i = 0; i < count; i++)
            floats[i] = float_of((uint32_t)two_bytes(bytes, i) << 16);
    else
        for (size_t i = avx2 ? halves_by_instruction(bytes, count, floats) : 0; i < count; i++)
            floats[i] = float_of_half(two_bytes(bytes, i));
}

INLINE bool is_wide(const Numbers *numbers)
{
    return numbers->kind == FLOAT64 || numbers->kind == TOP_OF_FLOAT64;
}

INLINE void read_doubles(const Numbers *numbers, size_t at, size_t count, double *restrict doubles, bool avx2)
{
    if (!is_wide(numbers)) {
        float floats[BLOCK];
        read_floats(numbers, at, count, floats, avx2);
        for (size_t i = 0; i < count; i++)
            doubles[i] = floats[i];
        return;
    }
    unsigned char room[BLOCK * sizeof(double)];
    const unsigned char *bytes = bytes_at(numbers, at, count, room, avx2);
    if (numbers->kind == FLOAT64)
        memcpy(doubles, bytes, count * sizeof(double));
    else
        for (size_t i = 0; i < count; i++) {
            uint64_t bits = (uint64_t)two_bytes(bytes, i) << 48;
            memcpy(&doubles[i], &bits, sizeof bits);
        }
}

/* ---- The tally ---- */

/* A block's errors and expected values, each divided by its tolerance. `outward` has the errors with the sign that
 * points away from zero. `sizes` is filled only if rows are summed. */
typedef struct {
    float shares[BLOCK], outward[BLOCK], sizes[BLOCK];
} Block;

/* The same loops serve both precisions. */
#define FILL_BLOCK(Number, read)                                                             \
    Number actual[BLOCK], expected[BLOCK], permitted[BLOCK];                                 \
    read(&comparison->actual, at, count, actual, avx2);                                      \
    read(&comparison->expected, at, count, expected, avx2);                                  \
    read(&comparison->permitted, at, count, permitted, avx2);                                \
    for (size_t i = 0; i < count; i++) {                                                     \
        Number share = (actual[i] - expected[i]) / permitted[i];                             \
        share = actual[i] == expected[i] ? 0 : share;                                        \
        block->shares[i] = (float)share;                                                     \
        block->outward[i] = (float)(expected[i] < 0 ? -share : share);                       \
    }                                                                                        \
    if (comparison->row_length)                                                              \
        for (size_t i = 0; i < count; i++) {                                                 \
            float size = (float)(expected[i] / permitted[i]);                                \
            block->sizes[i] = fabsf(size) < INFINITY ? size : 0;                             \
        }

INLINE void fill_block(const Comparison *comparison, size_t at, size_t count, Block *restrict block, bool avx2)
{
    if (is_wide(&comparison->actual) || is_wide(&comparison->expected) || is_wide(&comparison->permitted)) {
        FILL_BLOCK(double, read_doubles)
    } else {
        FILL_BLOCK(float, read_floats)
    }
    if (comparison->skipped)
        for (size_t i = 0; i < count; i++)
            if (comparison->skipped[at + i]) block->shares[i] = block->outward[i] = block->sizes[i] = 0;
}

/* Without their signs, floats are in the order of their bits, with infinity above them all and NaN above that. */
INLINE uint32_t largest_bits(const float *shares, size_t count)
{
    uint32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = bits_of(shares[i]) & 0x7FFFFFFFu;
        largest = bits > largest ? bits : largest;
    }
    return largest;
}

/* Decides each element whose share is NaN or infinite: zero if it is right, and otherwise infinity. */
static void settle(const Comparison *comparison, size_t at, size_t count, Block *block, Tally *tally)
{
    double actuals[BLOCK], expecteds[BLOCK], permitteds[BLOCK], largest = comparison->largest;
    read_doubles(&comparison->actual, at, count, actuals, false);
    read_doubles(&comparison->expected, at, count, expecteds, false);
    read_doubles(&comparison->permitted, at, count, permitteds, false);
    for (size_t i = 0; i < count; i++) {
        if (isfinite(block->shares[i])) continue;
        double actual = actuals[i], expected = expecteds[i], permitted = permitteds[i] * comparison->widen;
        bool both_nan = isnan(actual) && isnan(expected);
        bool overflows = isinf(actual) && (actual > 0 ? expected : -expected) + permitted > largest;
        bool saturated = isnan(expected) || (fabs(expected) > largest && actual == copysign(largest, expected));
        bool is_right = both_nan || overflows || (comparison->saturates && saturated);
        block->shares[i] = block->outward[i] = is_right ? 0 : INFINITY;
        tally->non_finite += !is_right && !(isfinite(actual) && isfinite(expected));
    }
}

INLINE void add_sums(Block *block, size_t count, Tally *tally)
{
    float squares[LANES] = {0}, offset[LANES] = {0}, gain[LANES] = {0};
    for (; count % LANES; count++)
        block->shares[count] = block->outward[count] = 0;
    for (size_t i = 0; i < count; i += LANES)
#pragma GCC unroll 1
        for (size_t lane = 0; lane < LANES; lane++) {
            squares[lane] += block->shares[i + lane] * block->shares[i + lane];
            offset[lane] += block->shares[i + lane];
            gain[lane] += block->outward[i + lane];
        }
    for (size_t lane = 0; lane < LANES; lane++)
        tally->squares += squares[lane], tally->offset += offset[lane], tally->gain += gain[lane];
}

INLINE void add_to_row(const float *shares, const float *sizes, size_t count, double *sums)
{
    double squares[LANES] = {0}, products[LANES] = {0}, size_squares[LANES] = {0};
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll 1
        for (size_t lane = 0; lane < LANES; lane++) {
            double share = shares[i + lane], size = sizes[i + lane];
            squares[lane] += share * share, products[lane] += share * size, size_squares[lane] += size * size;
        }
    for (; i < count; i++) {
        double share = shares[i], size = sizes[i];
        sums[0] += share * share, sums[1] += share * size, sums[2] += size * size;
    }
    for (size_t lane = 0; lane < LANES; lane++)
        sums[0] += squares[lane], sums[1] += products[lane], sums[2] += size_squares[lane];
}

INLINE void add_to_rows(const Comparison *comparison, size_t at, size_t count, const Block *block, double *row_sums)
{
    size_t length = comparison->row_length, row = (comparison->column + at) / length;
    for (size_t i = 0, column = (comparison->column + at) % length; i < count; row++, column = 0) {
        size_t size = length - column < count - i ? length - column : count - i;
        add_to_row(block->shares + i, block->sizes + i, size, row_sums + SUMS_OF_A_ROW * row);
        i += size;
    }
}

INLINE void tally_all(const Comparison *comparison, Tally *tally, double *row_sums, bool avx2)
{
    Block block;
    uint32_t worst = 0;
    for (size_t at = 0; at < comparison->count; at += BLOCK) {
        size_t count = comparison->count - at < BLOCK ? comparison->count - at : BLOCK;
        fill_block(comparison, at, count, &block, avx2);
        uint32_t largest = largest_bits(block.shares, count);
        if (largest >= INFINITY_BITS) {
            settle(comparison, at, count, &block, tally);
            largest = largest_bits(block.shares, count);
        }
        if (largest > worst) {
            size_t i = 0;
            while (fabsf(block.shares[i]) != float_of(largest))
                i++;
            worst = largest, tally->worst_place = at + i;
        }
        if (float_of(largest) > comparison->widen)
            for (size_t i = 0; i < count; i++)
                tally->mismatches += fabsf(block.shares[i]) > comparison->widen;
        if (tally->mismatches) continue;
        if (comparison->row_length) add_to_rows(comparison, at, count, &block, row_sums);
        add_sums(&block, count, tally);
    }
    tally->worst = float_of(worst);
}

WITH_AVX2 static void tally_avx2(const Comparison *comparison, Tally *tally, double *row_sums)
{
    tally_all(comparison, tally, row_sums, true);
}

/* ---- The checked ways in ---- */

static bool holds(const Numbers *numbers, size_t count)
{
    if (numbers->kind < 0 || numbers->kind >= KINDS) return false;
    size_t stored = numbers->length / WIDTHS[numbers->kind];
    return numbers->first <= stored && count <= stored - numbers->first;
}

bool golden_check(const Comparison *comparison, size_t *rows)
{
    size_t count = comparison->count, length = comparison->row_length;
    if (!holds(&comparison->actual, count) || !holds(&comparison->expected, count)) return false;
    if (!holds(&comparison->permitted, count) || (comparison->skipped && comparison->skipped_length < count)) return false;
    if (length && (comparison->column >= length || length > SIZE_MAX / 2)) return false;
    *rows = length && count ? (comparison->column + count - 1) / length + 1 : 0;
    return true;
}

void golden_tally(const Comparison *comparison, Tally *tally, double *row_sums)
{
    size_t rows = 0;
    golden_check(comparison, &rows);
    for (size_t i = 0; i < SUMS_OF_A_ROW * rows; i++)
        row_sums[i] = 0;
    *tally = (Tally){0};
    if (HAS_AVX2) tally_avx2(comparison, tally, row_sums);
    else tally_all(comparison, tally, row_sums, false);
}

static bool planes_fit(size_t planes_length, size_t elements_length, size_t width)
{
    bool is_width = width == 1 || width == 2 || width == 4 || width == 8;
    return is_width && planes_length % width == 0 && elements_length % width == 0 && elements_length <= planes_length;
}

bool golden_join_planes(
    const unsigned char *planes, size_t planes_length, unsigned char *elements, size_t elements_length, size_t width)
{
    if (!planes_fit(planes_length, elements_length, width)) return false;
    (HAS_AVX2 ? join_avx2 : join_baseline)(planes, planes_length / width, elements, elements_length / width, width);
    return true;
}

bool golden_split_planes(
    const unsigned char *elements, size_t elements_length, unsigned char *planes, size_t planes_length, size_t width)
{
    if (!planes_fit(planes_length, elements_length, width)) return false;
    if (HAS_AVX2) split_avx2(elements, elements_length / width, planes, planes_length / width, width);
    else split(elements, elements_length / width, planes, planes_length / width, width);
    return true;
}

const char *golden_instructions(void)
{
#ifdef __aarch64__
    return "NEON";
#else
    return HAS_AVX2 ? "AVX2" : "baseline";
#endif
}
