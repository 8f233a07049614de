/* A kernel outside Python. In an exported case's folder, it reads the inputs and writes actual.0.bin.
 * Compile with -DFORGET_TAIL to see what `golden judge` makes of a fault. */
#include <stdio.h>

enum { BLOCK = 8 }; /* 32 bytes, as on Ascend's vector unit. */

int main(void) {
    FILE *left = fopen("input.0.bin", "rb"), *right = fopen("input.1.bin", "rb");
    FILE *out = left && right ? fopen("actual.0.bin", "wb") : NULL;
    if (!out) {
        perror("run this in a folder from `golden export --format bin`");
        return 1;
    }
    float x[BLOCK], y[BLOCK];
    size_t count;
    while ((count = fread(x, sizeof *x, BLOCK, left)) && fread(y, sizeof *y, count, right) == count) {
        float sum[BLOCK] = {0};
#ifdef FORGET_TAIL
        if (count == BLOCK)
#endif
            for (size_t i = 0; i < count; i++) sum[i] = x[i] + y[i];
        fwrite(sum, sizeof *sum, count, out);
    }
    return fclose(out) != 0;
}
