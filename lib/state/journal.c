#include "journal.h"

#include <stdarg.h>
#include <sys/uio.h>

#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

#include "slot.h"

#define FIELDS_MAX 32
#define MESSAGE_MAX (32 * KIB)

static const struct {
    const char *id, *name;
} events[EVENT_COUNT] = {
    [EVENT_REFUSED] = {"6d0fc2dd29b74640951466094de9ce64", "refused"},
    [EVENT_WARNING] = {"a2678f2990f7490988aac0ec6544c682", "warning"},
    [EVENT_STARTED] = {"b8941797cf88489fbeb215b3c765ce68", "started"},
    [EVENT_EXECUTION_STARTED] = {"f6d156257f3b4d1398c4147e1e3fc235", "execution_started"},
    [EVENT_EXECUTION_ENDED] = {"fe5f5208c9d7447fbfb8696e03bc930f", "execution_ended"},
    [EVENT_OUTPUT] = {"ee10b3e9444a4ffe8b5dfcbf74468e56", "output"},
    [EVENT_CONSOLE] = {"e13df71438484b1896320dec5d6f3afc", "console"},
    [EVENT_EXTENDED] = {"a2cb6564e83444abb6332c32808f6411", "extended"},
    [EVENT_UPDATED] = {"0d7c3b95e8a2461f9c64b1f27a58e3d0", "updated"},
    [EVENT_RESULTS] = {"56470a58e4be4082ad9b0d91c89e4228", "results"},
    [EVENT_ENDED] = {"4ebe4ba60d0049edadd36966a858c60f", "ended"},
    [EVENT_RELEASED] = {"ec334ec5033a489aa1dfec0dd2315f3f", "released"},
    [EVENT_SAVED] = {"3c1f6f0e0b7a4d0c9b5e2a8d47f19c63", "saved"},
    [EVENT_SLEEP] = {"5e7c09a3b1d84f62a94c3e80d6f1b725", "sleep"},
    [EVENT_SLEEP_FAILED] = {"a03f8d52c7e1496bb58a21f4097c6de3", "sleep_failed"},
    [EVENT_TEMPLATE] = {"9a4be1d25c6f4e83a07d1f3b86c2e594", "template"},
    [EVENT_NETWORK_REFUSED] = {"58c1b7e04f2a4b6d8e93a1c5d70f2b46", "network_refused"},
    [EVENT_FIREWALL] = {"d2e64a9137b84c05b1f8c3a76e5049db", "firewall"},
    [EVENT_CALL] = {"7be0a5c3914d4f6a8c2d5e91b03f67a8", "call"},
    [EVENT_BROKER] = {"41f9d8b26ac04e75a3b7c10e95d2f8c6", "broker"},
    [EVENT_REQUEST] = {"c83a5f1e72d94b08a6e1d47f90b25c3e", "request"},
    [EVENT_TOOL] = {"4531ba877e8845d59d9215684e6481b4", "tool"},
    [EVENT_TASK] = {"1e9d64b0a7f34c52b8d3f06c5a71e294", "task"},
    [EVENT_WORKER] = {"f05b2c8d41e6479a93c7a1be68d0347f", "worker"},
    [EVENT_SECCOMP] = {"8b27d4e9a15f4c06b3e8f7120c96ad54", "seccomp"},
};

static const char *job, *run;

void journal_set_run(const char *name, const char *invocation) {
    job = name;
    run = invocation;
}

void journal_set_job(const char *name) {
    journal_set_run(name, getenv("INVOCATION_ID"));
}

void journal_add_outcome(Fields *fields, const Outcome *outcome) {
    fields_add(fields, "SBX_STATUS", status_name(outcome->status));
    if (outcome->why.reason[0])
        fields_add(fields, "SBX_REASON", outcome->why.reason);
    if (outcome->status == STATUS_EXITED)
        fields_add_number(fields, "SBX_EXIT_CODE", (uint64_t)outcome->exit_code);
}

static void send_fields(Fields *fields) {
    char *field = (char *)buffer_data(&fields->buffer);
    char *end = field + buffer_size(&fields->buffer);
    struct iovec parts[FIELDS_MAX];
    int count = 0;

    while (!fields->failed && field < end && count < FIELDS_MAX) {
        parts[count++] = (struct iovec){field, strlen(field)};
        field += strlen(field) + 1;
    }
    (void)sd_journal_sendv(parts, count);
    buffer_done(&fields->buffer);
}

void journal_log(Event event, int priority, Fields *fields, const char *format, ...) {
    auto_free char *text = NULL, *message = malloc(MESSAGE_MAX);
    Fields none = {0};
    va_list args;

    fields = fields ?: &none;
    /* Building a template is nobody's job, so only its result and its errors are logged. */
    bool template = job && job_is_template(job);
    if (template && event != EVENT_TEMPLATE && event != EVENT_CONSOLE && priority > LOG_ERR) {
        buffer_done(&fields->buffer);
        return;
    }
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        text = NULL;
    if (text && message) {
        text_escape(message, MESSAGE_MAX, text, (size_t)length);
        fields_add(fields, "MESSAGE", message);
    }
    fields_add(fields, "MESSAGE_ID", events[event].id);
    fields_add(fields, "SBX_EVENT", events[event].name);
    fields_add_number(fields, "PRIORITY", (uint64_t)priority);
    /* A guest's text has an identifier of its own, so that it cannot pass for a message from sbx. */
    bool is_from_guest = event == EVENT_OUTPUT || event == EVENT_CONSOLE;
    fields_add(fields, "SYSLOG_IDENTIFIER", is_from_guest ? "sbx-guest" : "sbx");
    if (template)
        fields_add(fields, "SBX_TEMPLATE", template_key(job));
    else
        fields_add(fields, "SBX_JOB", job);
    fields_add(fields, "SBX_INVOCATION", run);
    /* journald looks up a sender's unit later, when a short-lived process may be gone. journalctl -u also
     * matches this field, if root sent it. */
    if (job)
        fields_add(fields, "OBJECT_SYSTEMD_UNIT", job_unit(job).text);
    send_fields(fields);
}

static int priority_of(const Outcome *outcome) {
    const char *reason = outcome->why.reason;

    if (outcome->status == STATUS_FAILED || str_equal(reason, "vm_died") || str_equal(reason, "host_oom"))
        return LOG_ERR;
    if (outcome->status == STATUS_EXITED && outcome->exit_code == 0 && !reason[0])
        return LOG_INFO;
    return LOG_NOTICE;
}

void journal_log_outcome(Event event, Fields *fields, const char *what, const Outcome *outcome) {
    const char *status = status_name(outcome->status);
    const Error *why = &outcome->why;
    Fields none = {0};

    fields = fields ?: &none;
    journal_add_outcome(fields, outcome);
    if (why->reason[0])
        journal_log(event, priority_of(outcome), fields, "%s: %s (%s): %s", what, status, why->reason,
                    why->message);
    else
        journal_log(event, priority_of(outcome), fields, "%s: %s: %s", what, status, why->message);
}

void journal_log_filter_kill(const char *call) {
    Fields fields = {0};

    if (call[0])
        fields_add(&fields, "SBX_SYSCALL", call);
    journal_log(EVENT_SECCOMP, LOG_CRIT, &fields,
                "The VMM was killed by its seccomp filter. Its guest may have attacked it. System call: %s.",
                call[0] ? call : "unknown, because the journal has no audit record of it");
}
