/* The CPU as a device that trains in FP16, so that loss scaling can be tested without a GPU. Each
 * op works on FP32 copies of its FP16 operands, and its results are rounded as a GPU stores them.
 */
#ifndef HERD_TESTS_HALF_DEVICE_H
#define HERD_TESTS_HALF_DEVICE_H

#include "ops/device.h"

herd_dev *herd_half_device_open(herd_ctx *cx);

#endif
