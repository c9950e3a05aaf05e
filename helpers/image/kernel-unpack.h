/* Unpacks a kernel as a distribution ships it. */
#pragma once

#include "base.h"

/* Firecracker boots only an unpacked kernel, and that also saves each guest the time to decompress one. */
int kernel_unpack(const void *image, size_t size, char **ret_kernel, size_t *ret_size, Error *error);
