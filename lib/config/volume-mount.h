/* The value of Volume=: which volumes a sandbox has, and where its guest mounts them. */
#pragma once

#include "format.h"
#include "loan.h"

/* Each volume is a device, and Firecracker has 19 interrupts for all devices. */
#define VOLUME_MOUNTS_MAX 8
#define VOLUME_PATH_MAX 255

typedef struct VolumeMount {
    char name[NAME_LENGTH_MAX + 1];
    char path[VOLUME_PATH_MAX + 1]; /* It is absolute, and has no empty component, "." or "..". */
    bool read_only;
    bool is_lent; /* A local user has lent it to a task. */
    Loan loan;
} VolumeMount;

typedef struct VolumeMounts {
    VolumeMount of[VOLUME_MOUNTS_MAX];
    size_t count;
} VolumeMounts;

/* Parses words of the form NAME:PATH[:ro|:rw], which spaces or commas separate. NULL is the empty list. The
 * result has the read-only volumes first and is otherwise sorted by path, so the order of the words does not
 * matter. */
int volume_mounts_parse(const char *text, VolumeMounts *ret, Error *error);

/* The name of the drive with that index, and of its file in a jail and in a snapshot. */
Formatted volume_drive_name(size_t index);
