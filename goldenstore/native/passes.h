/* golden's passes over large tensors. They know nothing of Python, so that tests can build them for any processor.
 *
 * Every size and number here may come from a hostile bundle. Each function checks them against the lengths of its
 * buffers, and returns false without touching memory if they do not fit. All numbers are stored little-endian.
 */
#ifndef GOLDEN_PASSES_H
#define GOLDEN_PASSES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How a number is stored. `KINDS` in __init__.py has the same order. */
typedef enum { FLOAT16, BFLOAT16, FLOAT32, FLOAT64, TOP_OF_FLOAT64, KINDS } Kind;

typedef struct {
    const unsigned char *bytes;
    size_t length;
    int kind;
    /* Whether the bytes are in planes: every element's first byte, then every element's second, and so on. */
    bool in_planes;
    /* The element at which to start. */
    size_t first;
} Numbers;

/* The same rule as `plain_tally` in verdict/calibrated/error_ratios.py, which explains it. */
typedef struct {
    Numbers actual, expected, permitted;
    size_t count;
    /* A byte for each element, which is not zero if the element is not compared. NULL if all are. */
    const unsigned char *skipped;
    size_t skipped_length;
    double widen, largest;
    bool saturates;
    /* With a `row_length` that is not zero, each row gets three sums. The first element is in this `column`. */
    size_t row_length, column;
} Comparison;

typedef struct {
    double worst;
    size_t worst_place, mismatches, non_finite;
    double squares, offset, gain;
} Tally;

enum { SUMS_OF_A_ROW = 3 };

/* Returns false if the comparison is malformed. Otherwise `rows` is set to how many rows it touches. */
bool golden_check(const Comparison *comparison, size_t *rows);

/* For a comparison that passed `golden_check`. `row_sums` has room for SUMS_OF_A_ROW numbers for each row. */
void golden_tally(const Comparison *comparison, Tally *tally, double *row_sums);

/* Fills `elements` with the first elements in `planes`. `width` is the size of an element: 1, 2, 4 or 8 bytes. */
bool golden_join_planes(
    const unsigned char *planes, size_t planes_length, unsigned char *elements, size_t elements_length, size_t width);

/* The reverse. The rest of each plane is filled with zeros. */
bool golden_split_planes(
    const unsigned char *elements, size_t elements_length, unsigned char *planes, size_t planes_length, size_t width);

/* The vector instructions that this processor gets: "AVX2", "NEON" or "baseline". */
const char *golden_instructions(void);

#endif
