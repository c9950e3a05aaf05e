/* Counts refusals, logs them at a limited rate, and explains them to a caller whose command then fails. */
#include "refusals.h"

#include "file.h"
#include "guest-network.h"
#include "journal.h"
#include "paths.h"
#include "sandbox-spec.h"

#define RECENT_MAX 16
#define HINTED_MAX 3
/* The journal gets this many records at once, and after that one in each interval. */
#define LOG_BURST 20
#define LOG_INTERVAL (3 * SECOND)
/* The same refusal is logged again only after this time. */
#define REPEAT_INTERVAL MINUTE
/* A file's time can be one kernel tick behind the clock. */
#define FILE_TIME_LAG (10 * MSEC)

typedef struct RecentRefusal {
    Refusal refusal;
    uint64_t count;       /* 0 for an entry that is not in use. */
    uint64_t last_number; /* The place of its last occurrence among all refusals. */
    usec_t logged_at;
} RecentRefusal;

static struct {
    RecentRefusal recent[RECENT_MAX]; /* The newest comes first. */
    uint64_t count;
    usec_t log_busy_until; /* Each record moves this on by LOG_INTERVAL. */
} refusals;

uint64_t refusals_count(void) {
    return refusals.count;
}

void refusals_done(void) {
    memset(&refusals, 0, sizeof refusals);
}

static DestinationText show_destination(const Refusal *refusal) {
    Destination destination = {
        .kind = refusal->name[0] ? DESTINATION_NAME : DESTINATION_RANGE,
        .range = {refusal->address, 32},
        .first_port = refusal->port,
        .last_port = refusal->port,
    };

    memcpy(destination.name, refusal->name, sizeof destination.name);
    return format_destination(&destination);
}

/* Returns the text as the message of an Error. */
static Error explain(const Refusal *refusal) {
    DestinationText shown = show_destination(refusal);
    Error text = {0};

    switch ((RefusalKind)refusal->kind) {
    case REFUSAL_UNLISTED:
        error_set(&text, 0,
                  "%1$s is not among those allowed; a sandbox with --allow %1$s (Allow=) reaches it",
                  shown.text);
        break;
    case REFUSAL_BLOCKED:
        error_set(&text, 0,
                  "%s is a private, blocked or reserved address, or the host's, which --network public does "
                  "not reach; only an admin can open a private range, with Allow= or Unblock=",
                  shown.text);
        break;
    case REFUSAL_BLOCKED_ANSWER:
        error_set(&text, 0,
                  "%s resolves to a private, blocked or reserved address, or the host's, which --allow does "
                  "not open; only an admin can open a private range, with Allow= or Unblock=",
                  shown.text);
        break;
    case REFUSAL_WRONG_ADDRESS:
        error_set(&text, 0,
                  "%1$s was asked for at %2$s, which the sandbox's name server did not give for it; --allow "
                  "%2$s opens that address",
                  shown.text, format_address(refusal->address).text);
        break;
    case REFUSAL_PROTOCOL:
        error_set(&text, 0,
                  "what was sent to %s is not of a kind that can be checked; a name is reached by HTTP/1 or "
                  "by TLS with SNI, and any other protocol needs --allow NAME:PORT with a port other than 80 "
                  "and 443, or the address",
                  shown.text);
        break;
    case REFUSAL_CONNECTIONS:
        error_set(&text, 0,
                  "%s was refused because too many connections are open (MaxConnections=%" PRIu64
                  ") or were opened too fast; close some, or reuse them",
                  shown.text, setting_number(KEY_MAX_CONNECTIONS));
        break;
    case REFUSAL_FORGED:
        error_set(&text, 0, "a packet to %s had a source address that is not the sandbox's", shown.text);
        break;
    case REFUSAL_DENIED:
        error_set(&text, 0, "%s, or what it resolves to, is in the sandbox's deny list", shown.text);
        break;
    case REFUSAL_KIND_COUNT:
        break;
    }
    return text;
}

static void log_within_limits(RecentRefusal *entry) {
    const Refusal *refusal = &entry->refusal;
    usec_t current = now(CLOCK_MONOTONIC);
    Fields fields = {0};

    if (entry->logged_at > 0 && current - entry->logged_at < REPEAT_INTERVAL)
        return;
    if (refusals.log_busy_until >= current + LOG_BURST * LOG_INTERVAL)
        return;
    entry->logged_at = current;
    refusals.log_busy_until = MAX(refusals.log_busy_until, current) + LOG_INTERVAL;

    fields_add(&fields, "SBX_DESTINATION", show_destination(refusal).text);
    fields_add(&fields, "SBX_REFUSAL", refusal_kind_name(refusal->kind));
    fields_add_number(&fields, "SBX_REFUSALS", refusals.count);
    if (refusal->address != 0)
        fields_add(&fields, "SBX_ADDRESS", format_address(refusal->address).text);
    journal_log(EVENT_NETWORK_REFUSED, LOG_NOTICE, &fields, "Network refused: %s.", explain(refusal).message);
}

static bool is_same(const Refusal *a, const Refusal *b) {
    return a->kind == b->kind && a->address == b->address && a->port == b->port &&
           str_equal(a->name, b->name);
}

/* Makes the refusal's entry the first. A refusal that has no entry yet takes the place of the oldest. */
static RecentRefusal *move_to_front(const Refusal *refusal) {
    RecentRefusal *recent = refusals.recent;
    RecentRefusal entry = {.refusal = *refusal};
    size_t index = RECENT_MAX - 1;

    for (size_t i = 0; i < RECENT_MAX && recent[i].count > 0; i++)
        if (is_same(&recent[i].refusal, refusal)) {
            entry = recent[i];
            index = i;
            break;
        }
    memmove(recent + 1, recent, index * sizeof *recent);
    recent[0] = entry;
    return &recent[0];
}

/* The proxy parses the guest's bytes, so its reports are trusted no more than the guest. */
void refusals_note(const Refusal *reported) {
    Refusal refusal = {.kind = reported->kind, .address = reported->address, .port = reported->port};
    size_t name_length = strnlen(reported->name, HOST_NAME_SIZE);

    if (refusal.kind >= REFUSAL_KIND_COUNT)
        return;
    if (name_length > 0) {
        bool is_valid = host_name_normalize(reported->name, name_length, refusal.name);
        if (!is_valid)
            return;
    }

    RecentRefusal *entry = move_to_front(&refusal);
    refusals.count++;
    entry->count++;
    entry->last_number = refusals.count;
    log_within_limits(entry);
}

json_t *refusals_to_json(void) {
    json_t *array = json_array();

    for (size_t i = 0; i < RECENT_MAX && refusals.recent[i].count > 0; i++) {
        const RecentRefusal *entry = &refusals.recent[i];
        json_t *item =
            json_pack("{s:s,s:s,s:I}", "destination", show_destination(&entry->refusal).text, "reason",
                      refusal_kind_name(entry->refusal.kind), "count", (json_int_t)entry->count);
        json_array_append_new(array, item);
    }
    return array;
}

/* The network service leaves a notice in JOB_FIREWALL when another firewall of the host drops a packet. */
static json_t *hint_at_other_firewall(usec_t started) {
    JobPath path = job_path(SBX_JOBS_DIR, sandbox_name(), JOB_FIREWALL);
    auto_free char *notice = NULL;
    struct stat st;

    if (stat(path.text, &st) < 0)
        return NULL;
    usec_t written = (usec_t)st.st_mtim.tv_sec * SECOND + (usec_t)st.st_mtim.tv_nsec / 1000;
    if (written < started - FILE_TIME_LAG)
        return NULL;
    int r = file_read(AT_FDCWD, path.text, KIB, &notice, NULL);
    if (r < 0)
        return NULL;
    return json_lossy(notice, strlen(notice));
}

json_t *refusals_hint(uint64_t earlier_count, usec_t started) {
    char hint[HINTED_MAX * sizeof(Error)] = "";

    guest_network_read_refusals();
    for (size_t i = 0; i < HINTED_MAX && refusals.recent[i].last_number > earlier_count; i++) {
        const char *lead = i == 0 ? "Network refused" : " Also";
        size_t used = strlen(hint);
        snprintf(hint + used, sizeof hint - used, "%s: %s.", lead,
                 explain(&refusals.recent[i].refusal).message);
    }
    if (hint[0] == '\0')
        return hint_at_other_firewall(started);
    return json_string(hint);
}
