/* Rewording the host's messages for a caller of the API. */
#include "wording.h"

#include "buffer.h"
#include "key-table.h"
#include "order.h"
#include "refusal.h"
#include "text.h"

typedef enum Front {
    FRONT_SBXCTL,
    FRONT_API,
    FRONT_COUNT,
} Front;

typedef struct Phrase {
    /* A star stands for one word, such as a name. The replacement gets that word if it has a star too. */
    const char *for_front[FRONT_COUNT];
    bool only_to_api; /* The API's text does not say enough to be turned back. */
} Phrase;

/* Records outlive the release that wrote them, so a phrase stays here after its message has changed. */
static const Phrase phrases[] = {
    /* Outcomes */
    {{"allow more with --timeout", "allow more with timeout_seconds"}},
    {{"with a larger --memory", "with a larger memory_mib"}},
    {{"with a larger --disk", "with a larger disk_mib"}},
    {{"raise Disk= or --disk", "raise disk_mib"}},
    {{"with a longer --ttl or with sbxctl extend", "with a longer ttl_seconds or by extending it"}},
    {{"with a longer --idle", "with a longer idle_seconds"}},
    {{"has no python3; use --image python", "has no python3; set image to \"python\""}},
    {{"sbxctl resume * brings them back", "resuming it brings them back"}, .only_to_api = true},

    /* Hints about the network */
    {{"Start one with --allow and the names that it needs, such as --allow @pypi, or with --network public "
      "(Allow= and Network= in a job file)",
      "Start one with the names that it needs in allow, such as \"@pypi\", or with network set to "
      "\"public\""}},
    {{"a sandbox with --allow * (Allow=) reaches it", "a sandbox with * in allow reaches it"}},
    {{"which --network public does not reach", "which the network \"public\" does not reach"}},
    {{"which --allow does not open", "which a name in allow does not open"}},
    {{"; --allow * opens that address", "; * in allow opens that address"}},
    {{"needs --allow NAME:PORT with", "needs NAME:PORT in allow, with"}},

    /* Refusals */
    {{"add --copy-secrets if", "set copy_secrets if"}},
    {{"leave out Cold= and Workspace=", "leave out cold"}, .only_to_api = true},
    {{"; one from sbxctl create can", ""}, .only_to_api = true},
    {{"; see sbxctl status.", "."}, .only_to_api = true},
    {{"; sbxctl status lists the ones that are kept", ", or it is no longer kept"}, .only_to_api = true},
    {{"; sbxctl list shows yours, and sbxctl create makes one", ""}, .only_to_api = true},
    {{"; sbxctl list shows yours", ""}, .only_to_api = true},
    {{"; sbxctl snapshot list shows yours", ""}, .only_to_api = true},
    {{"; sbxctl volume list shows yours", ""}, .only_to_api = true},
    {{"; sbxctl volume create --from makes a volume of one", ""}, .only_to_api = true},
    {{"make the snapshot with --disks-only", "make the snapshot with disks_only"}},
    {{"sbxctl image warm * saves a new one", "Warming the image * saves a new one"}},

    /* What only an admin of the host can do */
    {{"run 'sbxctl image build * or import it again", "an admin must build or import it again"},
     .only_to_api = true},
    {{"run 'sbxctl image build * as root, or add --file for a Dockerfile",
      "build it from a Dockerfile, or have an admin build its recipe with 'sbxctl image build *"}},
    {{"run 'sbxctl image build *", "have an admin build it with 'sbxctl image build *"}},
    {{"sbxctl snapshot extract still copies its files out", "an admin can still copy its files out"}},
    {{"sbxctl snapshot extract --paused copies its files out", "an admin can copy its files out"}},
    {{"use a matching sbxctl", "an admin must restart sbx-api and sbx-worker"}, .only_to_api = true},
};

typedef struct Span {
    const char *start;
    size_t length;
} Span;

/* Returns what follows the pattern, or NULL if the text does not start with it. */
static const char *match(const char *text, const char *pattern, Span *ret_word) {
    for (; *pattern; pattern++) {
        if (*pattern == '*') {
            *ret_word = (Span){text, strcspn(text, " ")};
            text += ret_word->length;
        } else if (*text == *pattern)
            text++;
        else
            return NULL;
    }
    return text;
}

static int append_replacement(Buffer *out, const char *replacement, Span word) {
    const char *star = strchr(replacement, '*');

    if (!star)
        return buffer_append(out, replacement, strlen(replacement));
    int r = buffer_append(out, replacement, (size_t)(star - replacement));
    if (r < 0)
        return r;
    r = buffer_append(out, word.start, word.length);
    if (r < 0)
        return r;
    return buffer_append(out, star + 1, strlen(star + 1));
}

/* Appends the replacement for the phrase that *text starts with, or else one byte, and moves *text on. */
static int append_next(Buffer *out, const char **text, Front from, Front to) {
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        Span word = {"", 0};

        if (to != FRONT_API && phrases[i].only_to_api)
            continue;
        const char *rest = match(*text, phrases[i].for_front[from], &word);
        if (!rest)
            continue;
        *text = rest;
        return append_replacement(out, phrases[i].for_front[to], word);
    }
    const char *byte = *text;
    *text = byte + 1;
    return buffer_append(out, byte, 1);
}

static json_t *reword(const char *start, const char *text, Front from, Front to) {
    ON_EXIT(buffer_done) Buffer out = {0};

    if (append_replacement(&out, start, (Span){"", 0}) < 0)
        return NULL;
    while (*text)
        if (append_next(&out, &text, from, to) < 0)
            return NULL;
    return json_lossy(buffer_data(&out), buffer_size(&out));
}

/* settings_blame() starts a message with "--option value: ". Returns the rest from that colon on, or NULL.
 * The value is left out, because it is not in the unit of the member. */
static const char *skip_option(const char *message, const char *option) {
    const char *name = text_after(message, "--");
    if (!name || !option)
        return NULL;
    const char *rest = text_after(name, option);
    if (!rest || (rest[0] != ' ' && rest[0] != ':'))
        return NULL;
    return strstr(rest, ": ");
}

/* Returns the key whose option the message starts with, or KEY_COUNT. */
static Key find_leading_option(const char *message) {
    for (Key key = 0; key < KEY_COUNT; key++)
        if (skip_option(message, key_option(key)))
            return key;
    return KEY_COUNT;
}

json_t *wording_for_api(const char *message) {
    if (!message)
        return NULL;

    /* A task's workspace is made of its files. */
    const char *rest = skip_option(message, "workspace");
    if (rest)
        return reword("the task's files", rest, FRONT_SBXCTL, FRONT_API);

    Key key = find_leading_option(message);
    if (key == KEY_COUNT)
        return reword("", message, FRONT_SBXCTL, FRONT_API);
    rest = skip_option(message, key_option(key));
    return reword(order_member(key) ?: key_name(key), rest, FRONT_SBXCTL, FRONT_API);
}

json_t *wording_for_sbxctl(const char *message) {
    char option[64];

    if (!message)
        return NULL;
    for (Key key = 0; key < KEY_COUNT; key++) {
        const char *rest = order_member(key) ? text_after(message, order_member(key)) : NULL;
        if (!rest || rest[0] != ':')
            continue;
        snprintf(option, sizeof option, "--%s", key_option(key));
        return reword(option, rest, FRONT_API, FRONT_SBXCTL);
    }
    return reword("", message, FRONT_API, FRONT_SBXCTL);
}

void wording_reword_error(Error *error) {
    auto_json json_t *text = wording_for_api(error->message);

    if (text)
        error_set(error, 0, "%s", json_string_value(text));
}

const char *wording_take_member(Error *error) {
    Key key = key_find(error->setting);
    /* An sbx-launch of release 0.1.0, which may still run after an upgrade, names it only in the message. */
    if (key == KEY_COUNT && has_reason(error, "bad_config"))
        key = find_leading_option(error->message);
    if (key == KEY_COUNT || !order_member(key))
        return NULL;

    Error whole = *error;
    const char *rest = skip_option(whole.message, key_option(key));
    if (rest)
        error_set(error, 0, "%s", rest + strlen(": "));
    return order_member(key);
}
