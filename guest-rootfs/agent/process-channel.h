/* The channels that the host opens with START. Each is a command, a copy or a call to the interpreter. */
#pragma once

#include <poll.h>

#include "link.h"

#define CHANNELS_MAX 256
/* A channel polls each of its streams, and its process. */
#define CHANNEL_POLL_COUNT (STREAM_COUNT + 1)
#define CHANNELS_POLL_MAX (CHANNELS_MAX * CHANNEL_POLL_COUNT)

int channels_handle_frame(Link *link, const Frame *frame);
/* For a new supervisor, which has nothing in flight. */
void channels_reset_windows(void);

/* Returns how many entries it filled. channels_dispatch() takes the same entries after the poll. */
size_t channels_prepare_poll(struct pollfd *fds);
void channels_dispatch(Link *link, const struct pollfd *fds, size_t count);

/* Runs one command to its end, or kills it at the deadline, and serves no other channel meanwhile. With the
 * field `thawed`, the command runs although the workload is frozen. */
void channels_run_alone(Link *link, const Frame *start, usec_t deadline);
