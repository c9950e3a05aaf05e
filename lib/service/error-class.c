/* The HTTP status for each reason of a failure. */
#include "error-class.h"

#include "refusal.h"

/* sbx(7) and sbx-api(8) explain the reasons. One that is not listed is a fault of the host, and gets 500. */
static const ErrorClass error_classes[] = {
    {"bad_image", 400},
    {"bad_path", 400},
    {"bad_pattern", 400},
    {"bad_request", 400},
    {"bad_volume", 400},
    {"bad_workspace", 400},
    {"interrupted", 400},
    {"name_too_long", 400},
    {"unknown_user", 400},

    {"unauthorized", 401},

    {"needs_tls", 403},
    {"not_allowed", 403},
    {"over_limit", 403},
    {"permission_denied", 403},

    {"no_context", 404},
    {"no_execution", 404},
    {"no_file", 404},
    {"no_image", 404},
    {"no_key", 404},
    {"no_preview", 404},
    {"no_route", 404},
    {"no_sandbox", 404},
    {"no_snapshot", 404},
    {"no_task", 404},
    {"no_volume", 404},
    {"no_watcher", 404},
    {"no_worker", 404},

    {"bad_method", 405},

    {"bad_snapshot", 409},
    {"copy_failed", 409},
    {"has_secrets", 409},
    {"in_progress", 409, .may_retry = true},
    {"incompatible", 409},
    {"input_in_use", 409},
    {"name_in_use", 409, .may_retry = true},
    {"not_finished", 409},
    {"not_ready", 409, .may_retry = true},
    {"old_agent", 409},
    {"previews_off", 409},
    {"port_closed", 409},
    {"port_in_use", 409},
    {"sandbox_ended", 409},
    {"sandbox_paused", 409},
    {"spent", 409},
    {"volume_exists", 409},
    {"volume_in_use", 409},
    {"worker_active", 409},

    /* The guest's files are not as the request needs them. */
    {"ambiguous_match", 409},
    {"disk_full", 409},
    {"file_busy", 409},
    {"file_changed", 409},
    {"file_exists", 409},
    {"folder_not_empty", 409},
    {"is_a_folder", 409},
    {"link_loop", 409},
    {"no_match", 409},
    {"not_a_folder", 409},
    {"query_failed", 409},
    {"read_only", 409},
    {"special_file", 409},
    {"too_many_open", 409},

    {"too_large", 413},

    {"idempotency_mismatch", 422},
    {"build_failed", 422},
    {"bad_build_result", 422},
    {"start_failed", 422},

    {"no_resources", 429, .may_retry = true},
    {"quota", 429},
    {"rate_limited", 429, .may_retry = true},

    {"busy", 503, .may_retry = true},
    {"capacity", 503, .may_retry = true},
    {"no_broker", 503, .may_retry = true},
    {"no_space", 503},
    {"store_unavailable", 503, .may_retry = true},
    {"unhealthy", 503, .may_retry = true},
    {"unresponsive", 503, .may_retry = true},
};

ErrorClass error_classify(const Error *error) {
    for (size_t i = 0; i < COUNT_OF(error_classes); i++)
        if (has_reason(error, error_classes[i].reason))
            return error_classes[i];
    return (ErrorClass){.status = 500};
}
