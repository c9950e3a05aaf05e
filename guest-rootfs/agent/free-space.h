/* Tells the host which blocks of a disk are free, so that it can drop them. */
#pragma once

#include <poll.h>

#include "link.h"

/* Carries out TRIM. Each question gets exactly one answer, now or from free_space_dispatch(). */
void free_space_handle_frame(Link *link, const Frame *frame);

/* The descriptor is -1 while no question is open. */
struct pollfd free_space_prepare_poll(void);
/* Call this when that descriptor is ready. Afterwards the link may have whole frames that were already read.
 * An error means that the link has failed. */
int free_space_dispatch(Link *link);

/* Ends the work on an open question, and answers it with an empty list. No file system stays frozen. */
void free_space_stop(Link *link);
