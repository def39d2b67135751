/* TimeHeightConvolution as spliced products (ops/defs/spliced.h), which need no patches. An output
 * height reads one window of each input frame: all heights from its lowest offset to its highest.
 * The input is padded to a multiple of 8 filters, and to a multiple of the subsampling in height.
 *
 * `filters` has a block of rows for each time offset, with a row for each output filter and a
 * column for each place in a window. */
#ifndef HERD_MODEL_COMPONENTS_CONVOLUTION_WINDOWS_H
#define HERD_MODEL_COMPONENTS_CONVOLUTION_WINDOWS_H

#include "model/components/convolution.h"

/* Whether the device and the component suit the functions below. */
bool herd_convolves_windows(const herd_program *p, const herd_convolution *s);
/* Where the filters of a height offset start in a window. */
int herd_window_column(const herd_convolution *s, int height);
int herd_window_width(const herd_convolution *s);

/* Writes io->y, and returns the padded input. */
herd_view herd_convolve_windows(herd_program *p, const herd_convolution *s, const herd_pass *io,
                                herd_view filters, herd_view bias);
/* Writes io->dx. `weights` are as in files. */
void herd_convolve_windows_back(herd_program *p, const herd_convolution *s, const herd_pass *io,
                                herd_view weights);
/* Writes the gradient of `filters`. */
void herd_windows_gradient(herd_program *p, const herd_convolution *s, const herd_pass *io,
                           herd_view padded_input, herd_view gradient);

#endif
