/* Gives the frozen processes of the image's bash a new seed for $RANDOM. */
#pragma once

#include "base.h"

/* Where bash keeps its seed. All zeroes means that nobody has looked yet. */
typedef struct BashSeedPlace {
    bool was_sought;
    bool is_known;
    uint64_t offset; /* It counts from the start of the program's data. */
} BashSeedPlace;

/* Returns false if the process is not the image's bash, or could not be reseeded. */
bool bash_reseed(BashSeedPlace *place, pid_t pid);

bool process_runs_program(pid_t pid, const char *path);
