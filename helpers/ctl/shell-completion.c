/* `sbxctl --complete WORD...`, which the shells' completion scripts call. */
#include "shell-completion.h"

#include "client-snapshot.h"
#include "client-volume.h"
#include "destination.h"
#include "file.h"
#include "paths.h"
#include "sleep-terms.h"
#include "slot.h"
#include "verb-options.h"
#include "verbs-build.h"

/* This line asks the shell to complete a file name. No real candidate contains a slash. */
#define COMPLETE_FILES "/files"
#define WORD_SEPARATORS " |"

/* The part of the last word that has been typed so far. */
static const char *typed;

/* Prints the first `length` characters of `word`, if they start with what has been typed. */
static void offer(const char *word, size_t length) {
    if (strlen(typed) > length)
        return;
    if (text_after(word, typed))
        printf("%.*s\n", (int)length, word);
}

static void offer_words(const char *list) {
    for (;;) {
        list += strspn(list, WORD_SEPARATORS);
        size_t length = strcspn(list, WORD_SEPARATORS);
        if (length == 0)
            return;
        offer(list, length);
        list += length;
    }
}

/* Offers NAME for each entry NAME`suffix` of the folder. */
static void offer_entries(const char *folder, const char *suffix) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, folder);

    DIR_EACH (entry, stream) {
        char name[NAME_LENGTH_MAX + 1];

        if (entry->d_name[0] == '.')
            continue;
        if (job_name_from_entry(entry->d_name, suffix, name))
            offer(name, strlen(name));
    }
}

static void offer_snapshots(SnapshotKind kind) {
    auto_json json_t *list = json_array();
    const json_t *snapshot;
    size_t i;

    (void)client_list_snapshots(kind, list, &(Error){0});
    json_array_foreach (list, i, snapshot)
        offer_words(json_get_text(snapshot, "name", ""));
}

static void offer_volumes(void) {
    auto_json json_t *list = json_array();
    const json_t *volume;
    size_t i;

    (void)client_list_volumes(list, &(Error){0});
    json_array_foreach (list, i, volume)
        if (json_get_number(volume, "owner", 0) == geteuid())
            offer_words(json_get_text(volume, "name", ""));
}

/* A sandbox that a request would wake can be used as a running one can. */
static void offer_sleepers(void) {
    auto_json json_t *list = json_array();
    const json_t *snapshot;
    SleepTerms terms;
    size_t i;

    (void)client_list_snapshots(SNAPSHOT_PAUSED, list, &(Error){0});
    json_array_foreach (list, i, snapshot)
        if (snapshot_has_uses_left(snapshot) && sleep_terms_of_snapshot(snapshot, &terms) && terms.wakes)
            offer_words(json_get_text(snapshot, "name", ""));
}

static void offer_running_sandboxes(void) {
    auto_free Slot *slots = NULL;
    uid_t caller = geteuid();

    int count = slot_list(&slots);
    for (int i = 0; i < count; i++) {
        bool visible = caller == 0 || slots[i].owner == caller;
        if (visible && slot_is_sandbox(&slots[i]))
            offer_words(slots[i].name);
    }
}

/* `value_name` is the help's name for the option's value. */
static void offer_value(const char *option, const char *value_name) {
    if (str_equal(option, "--image"))
        offer_entries(SBX_IMAGES_DIR, "");
    else if (str_equal(option, "--grant"))
        offer_entries(SBX_SOURCE_CONF_DIR, ".conf");
    else if (str_equal(option, "--volume") || str_equal(option, "-v"))
        offer_volumes();
    else if (str_equal(option, "--allow"))
        presets_each(offer_words);
    else if (str_equal(value_name, "SIGNAL"))
        offer_words("CONT HUP INT KILL QUIT STOP TERM USR1 USR2 WINCH");
    else if (str_equal(value_name, "SNAPSHOT"))
        offer_snapshots(SNAPSHOT_NAMED);
    else if (str_equal(value_name, "DIR") || str_equal(value_name, "FILE"))
        puts(COMPLETE_FILES);
    else if (strchr(value_name, '|'))
        offer_words(value_name);
}

static void offer_operand(Operand operand) {
    switch (operand) {
    case OPERAND_FILE:
        puts(COMPLETE_FILES);
        break;
    case OPERAND_RUNNING_SANDBOX:
        offer_running_sandboxes();
        offer_sleepers();
        break;
    case OPERAND_PAUSED_SANDBOX:
        offer_snapshots(SNAPSHOT_PAUSED);
        break;
    case OPERAND_ANY_SANDBOX:
        offer_running_sandboxes();
        offer_snapshots(SNAPSHOT_PAUSED);
        break;
    case OPERAND_SNAPSHOT:
        offer_snapshots(SNAPSHOT_NAMED);
        break;
    case OPERAND_VOLUME:
        offer_volumes();
        break;
    case OPERAND_NOT_COMPLETED:
        break;
    }
}

/* `words` follow the verb. There is at least one. */
static void complete_arguments(const Verb *verb, char *const *words) {
    size_t last = strv_count(words) - 1;
    size_t operand_count = 0;

    for (size_t i = 0; i < last; i++) {
        const char *word = words[i];

        /* The guest's command is not completed. */
        if (str_equal(word, "--"))
            return;
        if (word[0] != '-') {
            if (verb->takes_command && operand_count >= verb->operands_max)
                return;
            operand_count++;
            continue;
        }

        const char *value_name = options_value_name(verb, word);
        if (!value_name)
            continue;
        /* Move on to the option's value. bash splits --option=value into three words. */
        i += str_equal(words[i + 1], "=") ? 2 : 1;
        if (i >= last) {
            if (str_equal(typed, "="))
                typed = "";
            offer_value(word, value_name);
            return;
        }
    }

    if (typed[0] == '-')
        options_each(verb, offer_words);
    else
        offer_operand(verb_operand(verb, operand_count));
}

static void offer_image_options(const char *verb) {
    offer_words("--directory --help --json");
    if (str_equal(verb, "build"))
        offer_words("--base --env --kernel --memory --packages --pip --recipe --suite --context --file");
    else if (str_equal(verb, "import"))
        offer_words("--authfile --cwd --env --kernel --kernel-from --max-size --memory --own-kernel");
}

/* `words` follow "sbxctl image". There is at least one. */
static void complete_image(char *const *words) {
    size_t count = strv_count(words);

    if (typed[0] == '-') {
        offer_image_options(words[0]);
        return;
    }
    if (count == 1) {
        offer_words("build import list remove remove-cache tag warm");
        return;
    }

    const char *previous = words[count - 2];
    bool wants_image = str_equal(previous, "remove") || str_equal(previous, "--kernel-from");
    bool after_other_option = previous[0] == '-' && !str_equal(previous, "--base");
    if (wants_image)
        offer_entries(SBX_IMAGES_DIR, "");
    else if (str_equal(words[0], "build") && !after_other_option) {
        offer_entries(SBX_CONF_DIR "/recipes", ".conf");
        offer_entries(SBX_DATA_DIR "/recipes", ".conf");
    } else
        puts(COMPLETE_FILES);
}

static void offer_first_words(void) {
    const char *previous = "";

    offer_words("doctor image --help --version");
    for (const Verb *verb = verbs; verb->name; verb++) {
        size_t length = strcspn(verb->name, " ");

        /* The verbs of a group are next to each other in the table. Offer their common word once. */
        if (strncmp(previous, verb->name, length + 1) != 0)
            offer(verb->name, length);
        previous = verb->name;
    }
}

/* There are at least two words. */
static void complete_after_first_word(char *const *words) {
    for (const Verb *verb = verbs; verb->name; verb++) {
        const char *second = verb_word_in_group(verb, words[0]);

        if (str_equal(verb->name, words[0]))
            complete_arguments(verb, words + 1);
        else if (second && !words[2])
            offer_words(second);
        else if (second && str_equal(words[1], second))
            complete_arguments(verb, words + 2);
    }
}

int print_completions(char *const *words) {
    size_t count = strv_count(words);

    if (count == 0)
        return EXIT_SBX_FAILED;
    typed = words[count - 1];
    if (count > 1 && str_equal(words[0], "--json"))
        words++;

    if (!words[1])
        offer_first_words();
    else if (str_equal(words[0], "image") && !words_are_about_dockerfiles(words + 1))
        complete_image(words + 1);
    else if (str_equal(words[0], "doctor"))
        offer_words("--help --json");
    else
        complete_after_first_word(words);
    return 0;
}
