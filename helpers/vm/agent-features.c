/* Decides what may be sent to the agent.
 *
 * An old agent exits when it meets a frame or a kind of channel that it does not know, and that ends the
 * sandbox. To add one, give it a case in agent_accepts_frame() or in agent_check_channel() that asks for its
 * feature. Neither switch has a default, so the compiler reports a missing case. */
#include "agent-features.h"

#include "control-requests.h"

static struct {
    bool known;
    LinkFeatures features;
} agent;

void agent_features_learn(const Frame *done) {
    agent.features = frame_features(done);
    agent.known = true;
}

void agent_features_done(void) {
    agent.features = (LinkFeatures){0};
    agent.known = false;
}

bool agent_has_feature(LinkFeature feature) {
    return agent.features.has[feature];
}

json_t *agent_features_to_json(void) {
    json_t *names = json_array();

    for (LinkFeature feature = 0; feature < LINK_FEATURE_COUNT; feature++)
        if (agent.features.has[feature])
            json_array_append_new(names, json_string(link_feature_name(feature)));
    return names;
}

bool agent_accepts_frame(FrameType type) {
    switch (type) {
    /* Every agent knows these. */
    case FRAME_CLAIM:
    case FRAME_CLOSE:
    case FRAME_CREDIT:
    case FRAME_DATA:
    case FRAME_EOF:
    case FRAME_FREEZE:
    case FRAME_IDENTIFY:
    case FRAME_KILL:
    case FRAME_PING:
    case FRAME_QUIESCE:
    case FRAME_RESIZE:
    case FRAME_START:
    case FRAME_THAW:
    case FRAME_WARM:
        return true;

    case FRAME_OPEN:
        return agent.features.has[LINK_FEATURE_PORTS];
    case FRAME_TRIM:
        return agent.features.has[LINK_FEATURE_TRIM];

    /* No agent takes these from the host. */
    case FRAME_DONE:
    case FRAME_EXIT:
    case FRAME_HELLO:
    case FRAME_MESSAGE:
    case FRAME_PONG:
    case FRAME_STARTED:
    case FRAME_TYPE_END:
        return false;
    }
    return false;
}

static int require_feature(const char *name, Error *error) {
    LinkFeature feature;

    if (!link_feature_from_name(name, &feature)) {
        error_set(
            error, EOPNOTSUPP,
            "this needs the feature '%.64s', and the sandbox was started by a version of sbx that does not "
            "have it; the sandbox keeps running, so copy its files to a new one",
            name);
        return error_reason(error, EOPNOTSUPP, "old_agent");
    }
    if (!agent.features.has[feature]) {
        error_set(
            error, EOPNOTSUPP,
            "this needs the feature '%s', and the agent in the sandbox is too old to have it, because it "
            "was saved by an earlier version of sbx; the sandbox keeps running, so copy its files to a new "
            "one that is started from an image",
            name);
        return error_reason(error, EOPNOTSUPP, "old_agent");
    }
    return 0;
}

int agent_require_feature(LinkFeature feature, Error *error) {
    return require_feature(link_feature_name(feature), error);
}

int agent_check_channel(ChannelKind kind, Error *error) {
    switch (kind) {
    /* Every agent knows these. A later kind returns agent_require_feature(). */
    case CHANNEL_COMMAND:
    case CHANNEL_COPY_IN:
    case CHANNEL_COPY_OUT:
    case CHANNEL_EVAL:
        return 0;
    case CHANNEL_OBSERVATION:
    case CHANNEL_QUERY:
        return agent_require_feature(LINK_FEATURE_QUERY, error);
    }
    return error_set(error, EINVAL, "there is no such kind of channel");
}

int agent_check_needs(const json_t *needs, Error *error) {
    if (!needs)
        return 0;
    if (!json_is_array(needs))
        return request_refuse(error, "bad_request", "the request's needs are not a list of names");
    if (json_array_size(needs) > 0 && !agent.known)
        return request_refuse(error, "not_ready", "the sandbox's agent has not said yet what it can do");

    for (size_t i = 0; i < json_array_size(needs); i++) {
        const char *name = json_string_value(json_array_get(needs, i));
        if (!name)
            return request_refuse(error, "bad_request", "the request's needs are not a list of names");
        int r = require_feature(name, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int agent_errno(const Frame *frame) {
    if (!agent.features.has[LINK_FEATURE_ERRNO] || !frame_field(frame, "error", NULL))
        return 0;
    return frame_errno(frame);
}

void agent_errno_to_json(json_t *object, int guest_errno) {
    if (guest_errno != 0)
        json_object_set_new(object, "errno", json_integer(guest_errno));
}
