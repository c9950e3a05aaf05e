/* What the supervisor's fuzz target shares with its checks. */
#pragma once

#include <systemd/sd-event.h>

#include "blocking-work.h"
#include "link.h"

#define CLIENT_COUNT 3
#define DISK_SIZE (8 * MIB)

/* Everything around the supervisor. */
typedef struct World {
    sd_event *loop;
    usec_t clock;
    Link agent, clients[CLIENT_COUNT];
    int console, front;

    BlockingWork work;
    BlockingWorkDone on_work_done;

    /* What the script may have told the supervisor. A reply must not say more. */
    bool may_have_exited, may_have_errno_feature, may_have_saved_errno;
} World;

extern World world;

/* Each of these aborts if the supervisor has broken a rule. */
void check_frame_to_client(const Frame *frame);
void check_frame_to_agent(const Frame *frame);
void check_state(void);
