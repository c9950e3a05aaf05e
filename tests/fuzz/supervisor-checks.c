/* The rules that a supervisor must keep, whatever the script of fuzz-supervisor.c does. */
#include "agent-features.h"
#include "channel-table.h"
#include "control-requests.h"
#include "fuzz.h"
#include "lifecycle.h"
#include "link-features.h"
#include "port-stream.h"
#include "sandbox-spec.h"
#include "sleep.h"
#include "supervisor-world.h"
#include "tunnel.h"

int __real_tunnel_write(Tunnel *tunnel, Link *link);
STAND_IN(int, tunnel_write, Tunnel *tunnel, Link *link) {
    REQUIRE(buffer_size(&tunnel->pending) <= LINK_WINDOW);
    return __real_tunnel_write(tunnel, link);
}

void __real_port_stream_write(PortStream *stream, Link *link);
STAND_IN(void, port_stream_write, PortStream *stream, Link *link) {
    REQUIRE(buffer_size(&stream->pending) <= stream->window);
    __real_port_stream_write(stream, link);
}

static bool contains(const json_t *array, const json_t *value) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), value))
            return true;
    return false;
}

static bool needs_are_met(const json_t *request) {
    auto_json json_t *features = agent_features_to_json();
    const json_t *needs = json_object_get(request, "needs");

    if (needs && !json_is_array(needs))
        return false;
    for (size_t i = 0; i < json_array_size(needs); i++)
        if (!contains(features, json_array_get(needs, i)))
            return false;
    return true;
}

static bool agent_lacks_a_feature(void) {
    auto_json json_t *features = agent_features_to_json();

    return json_array_size(features) < LINK_FEATURE_COUNT;
}

/* A request that needs more than the agent has must be refused, and must change nothing. */
int __real_request_dispatch(Client *client, const json_t *request, Error *error);
STAND_IN(int, request_dispatch, Client *client, const json_t *request, Error *error) {
    bool are_met = needs_are_met(request);
    unsigned channels = channel_count();
    State state = lifecycle_state();

    int r = __real_request_dispatch(client, request, error);
    if (sleep_client_is_service(client))
        REQUIRE(channel_count() == channels);
    /* A client that was promised a sandbox that stays awake would lose its next request. */
    if (r == 0 && str_equal(json_get_text(request, "request", ""), "stay"))
        REQUIRE(!sleep_is_saving() || lifecycle_is_ending());
    if (are_met) {
        /* Some requests need a feature whether or not they say so. */
        REQUIRE(!str_equal(error->reason, "old_agent") || agent_lacks_a_feature());
        return r;
    }
    REQUIRE(r < 0);
    REQUIRE(lifecycle_state() == state);
    REQUIRE(channel_count() == channels);
    return r;
}

/* `failure` is the outcome or the error of a reply, and may be NULL. */
static void check_failure(const json_t *failure) {
    const json_t *number = json_object_get(failure, "errno");

    REQUIRE(is_safe_to_show(json_get_text(failure, "message", "")));
    if (!number)
        return;
    REQUIRE(world.may_have_errno_feature || world.may_have_saved_errno);
    REQUIRE(json_integer_value(number) > 0);
    REQUIRE(json_integer_value(number) <= LINK_ERRNO_MAX);
    REQUIRE(str_equal(json_get_text(failure, "status", "failed"), "failed"));
}

static void check_features(const json_t *features) {
    REQUIRE(json_is_array(features));
    for (size_t i = 0; i < json_array_size(features); i++) {
        const char *name = json_string_value(json_array_get(features, i));
        LinkFeature feature;

        REQUIRE(link_feature_from_name(name, &feature));
        if (feature == LINK_FEATURE_ERRNO)
            REQUIRE(world.may_have_errno_feature);
    }
}

void check_frame_to_client(const Frame *frame) {
    auto_json json_t *reply = NULL;

    if (frame->type != FRAME_MESSAGE)
        return;
    REQUIRE(json_parse_object(frame->payload, frame->size, &reply) >= 0);
    const json_t *outcome = json_object_get(reply, "outcome");
    check_failure(outcome);
    check_failure(json_object_get(reply, "error"));
    if (json_object_get(reply, "state"))
        check_features(json_object_get(reply, "agent_features"));
    /* Only the agent's report can make an execution `exited`. */
    if (json_object_get(outcome, "id") && outcome_from_json(outcome).status == STATUS_EXITED)
        REQUIRE(world.may_have_exited);
}

/* Without a feature for more, the agent must get only the frames that the first released one handles. */
void check_frame_to_agent(const Frame *frame) {
    static const FrameType handled[] = {FRAME_CLAIM,  FRAME_CLOSE,    FRAME_CREDIT, FRAME_DATA, FRAME_EOF,
                                        FRAME_FREEZE, FRAME_IDENTIFY, FRAME_KILL,   FRAME_PING, FRAME_QUIESCE,
                                        FRAME_RESIZE, FRAME_START,    FRAME_THAW,   FRAME_WARM};

    if (frame->type == FRAME_OPEN && agent_has_feature(LINK_FEATURE_PORTS))
        return;
    if (frame->type == FRAME_TRIM && agent_has_feature(LINK_FEATURE_TRIM))
        return;
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        if (frame->type == handled[i])
            return;
    fuzz_fail(__FILE__, __LINE__, "the agent was sent a frame that it would exit on");
}

void check_state(void) {
    struct stat workspace;

    CHANNEL_EACH (channel) {
        const Streams *streams = &channel->streams;

        REQUIRE(!streams->foreground || streams->foreground->channel == channel);
        REQUIRE(!streams->input_client || streams->input_client->channel == channel);
        for (Stream stream = 0; stream < STREAM_COUNT; stream++)
            REQUIRE(streams->in_flight[stream] <= streams_window(channel, stream));
        REQUIRE(!streams->has_wide_window || channel->kind == CHANNEL_COPY_OUT);
    }
    REQUIRE(fstat(sandbox_files()->workspace, &workspace) == 0);
    REQUIRE(workspace.st_size == DISK_SIZE);
}
