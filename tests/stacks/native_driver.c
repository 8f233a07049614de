/* Runs the native passes on calls from standard input, so that they can be tested without Python: under the sanitisers,
 * and for another processor. test_native_builds.py writes the calls. Each buffer gets an allocation of just its size. */
#include <stdio.h>
#include <stdlib.h>

#include "passes.h"

static void take(void *into, size_t length)
{
    if (fread(into, 1, length, stdin) != length) exit(3);
}

static size_t whole(void)
{
    size_t number;
    take(&number, sizeof number);
    return number;
}

static double real(void)
{
    double number;
    take(&number, sizeof number);
    return number;
}

static unsigned char *buffer(size_t *length)
{
    unsigned char *bytes = malloc(*length = whole());
    take(bytes, *length);
    return bytes;
}

static void reply(bool fits, const void *head, size_t head_length, const void *rest, size_t rest_length)
{
    int64_t length = fits ? (int64_t)(head_length + rest_length) : -1;
    fwrite(&length, sizeof length, 1, stdout);
    if (fits) fwrite(head, 1, head_length, stdout), fwrite(rest, 1, rest_length, stdout);
}

static void tally(void)
{
    Comparison call = {0};
    Numbers *all[] = {&call.actual, &call.expected, &call.permitted};
    for (int i = 0; i < 3; i++) {
        all[i]->bytes = buffer(&all[i]->length);
        all[i]->kind = (int)whole(), all[i]->in_planes = whole(), all[i]->first = whole();
    }
    call.count = whole();
    if (whole()) call.skipped = buffer(&call.skipped_length);
    call.widen = real(), call.largest = real(), call.saturates = whole(), call.row_length = whole(), call.column = whole();
    size_t rows = 0;
    Tally found;
    bool fits = golden_check(&call, &rows);
    double *sums = malloc(rows * SUMS_OF_A_ROW * sizeof *sums);
    if (fits) golden_tally(&call, &found, sums);
    reply(fits, &found, sizeof found, sums, rows * SUMS_OF_A_ROW * sizeof *sums);
    free(sums), free((void *)call.skipped);
    for (int i = 0; i < 3; i++)
        free((void *)all[i]->bytes);
}

static void shuffle(bool joins)
{
    size_t from_length;
    unsigned char *from = buffer(&from_length);
    size_t into_length = whole(), width = whole();
    unsigned char *into = malloc(into_length);
    bool fits = (joins ? golden_join_planes : golden_split_planes)(from, from_length, into, into_length, width);
    reply(fits, "", 0, into, into_length);
    free(from), free(into);
}

int main(void)
{
    fputs(golden_instructions(), stderr);
    for (int pass; (pass = getchar()) != EOF;)
        if (pass == 't') tally();
        else shuffle(pass == 'j');
}
