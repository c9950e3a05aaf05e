/* What this sandbox's agent can do. link-features.h explains why it may be older than the supervisor. */
#pragma once

#include "channel-table.h"
#include "json.h"
#include "link-features.h"

/* Reads the features from the answer to IDENTIFY. Until then the agent is taken to have none. */
void agent_features_learn(const Frame *done);
void agent_features_done(void);
bool agent_has_feature(LinkFeature feature);
/* An array of their names. */
json_t *agent_features_to_json(void);

/* agent-link.c asks this about every frame that it sends. */
bool agent_accepts_frame(FrameType type);
/* These fail with the reason `old_agent`. `needs` is a request's member of that name, and may be NULL. */
int agent_require_feature(LinkFeature feature, Error *error);
int agent_check_channel(ChannelKind kind, Error *error);
int agent_check_needs(const json_t *needs, Error *error);

/* The errno of the failure that a DONE or EXIT frame reports. It is 0 if the frame reports no failure, if the
 * agent lacks the feature, or if the number is not an errno. */
int agent_errno(const Frame *frame);
/* Adds the member "errno" to an object that has a failure's message, unless the number is 0. */
void agent_errno_to_json(json_t *object, int guest_errno);
