/* The encoding of HERD_QUARTILES, Kaldi's CM format. A column's bytes 0, 64, 192 and 255 stand for
 * its minimum, lower and upper quartile and maximum, and the bytes between them for equal steps. */
#ifndef HERD_IO_QUARTILES_H
#define HERD_IO_QUARTILES_H

#include "io/general_matrix.h"

typedef struct {
    uint16_t at[4];
} herd_quartiles;

static const int herd_quartile_bytes[4] = {0, 64, 192, 255};

static inline float herd_quartile_step(const herd_general_matrix *m) {
    return m->range * (1.0f / 65535);
}

static inline float herd_quartile_value(const herd_general_matrix *m, uint16_t code) {
    float above_min = herd_quartile_step(m) * (float)code;
    return m->min + above_min;
}

static inline const uint8_t *herd_quartile_column(const herd_general_matrix *m, int col) {
    return (const uint8_t *)m->data + sizeof(herd_quartiles) * m->cols + (size_t)col * m->rows;
}

static inline const uint8_t *herd_quartile_row(const herd_general_matrix *m, int row) {
    return herd_quartile_column(m, 0) + (size_t)row * m->cols;
}

static inline bool herd_has_quartiles(const herd_general_matrix *m) {
    return m->format == HERD_QUARTILES || m->format == HERD_QUARTILE_ROWS;
}

#endif
