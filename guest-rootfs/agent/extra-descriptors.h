/* Gives a child descriptors at fixed numbers, beyond its standard streams. */
#pragma once

#include "base.h"

#define EXTRA_DESCRIPTORS_MAX 8

/* Runs in the child. The descriptors get the numbers from 3 on, and stay open across an exec. All that have
 * higher numbers are closed. */
int extra_descriptors_place(const int *fds, int count);
