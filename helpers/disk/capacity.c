#include "capacity.h"

#include <sys/statvfs.h>

#include "confine.h"
#include "file.h"
#include "format.h"
#include "give-way.h"
#include "limits-in-force.h"
#include "paths.h"
#include "slot-index.h"
#include "unit.h"

typedef struct Running {
    Slot *slots;
    size_t count;
} Running;

typedef struct Totals {
    uint64_t sandboxes, of_same_owner, memory, disk;
} Totals;

/* The error already says what has run out. */
static int host_full(Error *error) {
    error_prefix(error, EBUSY, "the host is full; try again when a sandbox has ended");
    return error_reason(error, EBUSY, "capacity");
}

static const Slot *find_waiter(const char *template, const Running *running) {
    for (size_t i = 0; i < running->count; i++)
        if (str_equal(running->slots[i].awaits, template))
            return &running->slots[i];
    return NULL;
}

static Totals add_up(const Running *running, uid_t owner) {
    Totals totals = {0};

    for (size_t i = 0; i < running->count; i++) {
        const Slot *slot = &running->slots[i];

        /* A template is built in the room of a job that waits for it, and counts only if no job waits. */
        if (job_is_template(slot->name) && find_waiter(slot->name, running))
            continue;
        totals.sandboxes++;
        totals.memory += slot->memory;
        totals.disk += slot->disk;
        if (slot_present_owner(slot) == owner)
            totals.of_same_owner++;
    }
    return totals;
}

static int check_count_and_memory(const Spec *spec, const Totals *taken, uint64_t slice_memory,
                                  Error *error) {
    const Setting *of = spec->settings.of;
    uint64_t capacity = slice_memory / 1000 * of[KEY_MEMORY_OVERCOMMIT].number + slice_memory % 1000;

    if (taken->sandboxes >= of[KEY_MAX_SANDBOXES].number) {
        error_set(error, EBUSY, "it runs its limit of MaxSandboxes=%s", of[KEY_MAX_SANDBOXES].text);
        return host_full(error);
    }
    bool has_own_limit = spec->slot.owner != 0 && !spec->slot.pooled;
    if (has_own_limit && taken->of_same_owner >= of[KEY_MAX_SANDBOXES_PER_USER].number) {
        error_set(error, EBUSY, "you run your limit of MaxSandboxesPerUser=%s",
                  of[KEY_MAX_SANDBOXES_PER_USER].text);
        return host_full(error);
    }
    if (taken->memory + spec->slot.memory > capacity) {
        error_set(error, EBUSY, "this one needs %s with its VMM, and %s of microvm.slice's %s are taken",
                  format_size(spec->slot.memory).text, format_size(taken->memory).text,
                  format_size(capacity).text);
        return host_full(error);
    }
    return 0;
}

static int refuse_large_disks(const Spec *spec, uint64_t usable, Error *error) {
    uint64_t each = spec->settings.of[KEY_DISK].number;

    if (2 * each <= usable)
        return error_set(
            error, ENOSPC,
            "its disks and writable volumes could grow by %s, and only %s are free above KeepFree=",
            format_size(spec->slot.disk).text, format_size(usable).text);
    return error_set(error, ENOSPC,
                     "two disks of %s would not fit in the %s above KeepFree=, so a lower Disk= may help too",
                     format_size(each).text, format_size(usable).text);
}

/* Disks are sparse and most stay nearly empty, so they are overcommitted. But each job's disks must fit by
 * themselves, so that no single guest can fill the host. */
static int check_disk(const Spec *spec, const Totals *taken, Error *error) {
    const Setting *overcommit = &spec->settings.of[KEY_DISK_OVERCOMMIT];
    uint64_t keep_free = spec->settings.of[KEY_KEEP_FREE].number;
    struct statvfs fs;

    if (statvfs(SBX_JAILS_DIR, &fs) < 0)
        return error_system(error, errno, "cannot look at " SBX_JAILS_DIR);
    uint64_t available = (uint64_t)fs.f_bavail * fs.f_frsize;
    if (available < keep_free)
        return error_set(error, ENOSPC, SBX_JAILS_DIR " has %s free, and KeepFree= is %s",
                         format_size(available).text, format_size(keep_free).text);
    if (overcommit->number == FOREVER || job_is_template(spec->slot.name))
        return 0;

    uint64_t usable = available - keep_free;
    if (spec->slot.disk > usable)
        return refuse_large_disks(spec, usable, error);
    uint64_t promised = taken->disk + spec->slot.disk;
    if (promised / overcommit->number > usable / 1000) {
        error_set(error, EBUSY,
                  "all disks could grow to %s, which is more than DiskOvercommit=%s times the %s that are "
                  "free for them",
                  format_size(promised).text, overcommit->text, format_size(usable).text);
        return host_full(error);
    }
    return 0;
}

/* This tests for overlap and not for equality, because the range may have been moved while jobs ran. */
static bool pair_is_taken(uid_t first, const Running *running) {
    for (size_t i = 0; i < running->count; i++)
        if (running->slots[i].vmm_uid + 1 >= first && running->slots[i].vmm_uid <= first + 1)
            return true;
    return false;
}

static int choose_uids(const Spec *spec, const Running *running, json_t *answer, Error *error) {
    uint32_t uid, last;

    int r = parse_uid_range(spec->settings.of[KEY_UID_RANGE].text, &uid, &last, error);
    if (r < 0)
        return r;
    while (uid < last && pair_is_taken(uid, running))
        uid += 2;
    if (uid >= last) {
        error_set(error, EBUSY, "every uid of UIDRange= is in use");
        return host_full(error);
    }
    if (json_object_set_new(answer, "vmm_uid", json_integer(uid)) < 0)
        return error_oom(error);
    return 0;
}

static int admit_template(const Spec *spec, const Running *running, json_t *answer, Error *error) {
    const Slot *waiter = find_waiter(spec->slot.name, running);

    if (!waiter)
        return error_set(error, ECANCELED, "no sandbox waits for this template any more");
    if (json_object_set_new(answer, "waiting_owner", json_integer(waiter->owner)) < 0)
        return error_oom(error);
    return 0;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const Slot *)a)->name, ((const Slot *)b)->name);
}

/* Gives the slots sorted by name, and returns their count. */
static int list_slots(Slot **ret, json_t *answer) {
    auto_free char *index = NULL, *new_index = NULL;

    (void)file_read(AT_FDCWD, SBX_SLOT_INDEX, JSON_FILE_MAX, &index, NULL);
    int count = slot_index_list(SBX_JOBS_DIR, index ?: "", ret, &new_index);
    if (count < 0)
        return count;
    if (count > 0)
        qsort(*ret, (size_t)count, sizeof(Slot), compare_names);
    /* With very many jobs, the index would not fit in the answer. */
    if (strlen(new_index) < JSON_FILE_MAX / 2)
        json_object_set_new(answer, "index", json_string(new_index));
    return count;
}

/* A teardown that was killed leaves its job's disks. */
static bool has_abandoned_disks(const Running *running) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_JAILS_DIR);
    Slot job;

    DIR_EACH (entry, stream) {
        if (!job_name_from_entry(entry->d_name, JOB_SUFFIX, job.name))
            continue;
        if (running->count == 0 || !bsearch(&job, running->slots, running->count, sizeof job, compare_names))
            return true;
    }
    return false;
}

static int check_room(const CapacityInput *input, const Running *running, json_t *answer, Error *error) {
    const Spec *spec = input->spec;
    Totals taken = add_up(running, spec->slot.owner);
    int r;

    if (job_is_template(spec->slot.name))
        r = admit_template(spec, running, answer, error);
    else
        r = check_count_and_memory(spec, &taken, input->slice_memory, error);
    if (r < 0)
        return r;
    r = check_disk(spec, &taken, error);
    if (r < 0)
        return r;
    return choose_uids(spec, running, answer, error);
}

/* For a job that does not fit. If it would not fit without the pool either, the members stay, and the error
 * leaves them out. What their disks really take is not known, so they always give way on a full disk. */
static int find_member_in_the_way(const CapacityInput *input, Running *running, json_t *answer,
                                  Error *error) {
    char member[NAME_LENGTH_MAX + 1];

    running->count = give_way_set_members_aside(running->slots, running->count, member);
    *error = (Error){0};
    int r = check_room(input, running, answer, error);
    if (member[0] == '\0')
        return r < 0 ? r : limits_check_in_force(input->spec, input->plan, answer, error);
    if (r < 0 && r != -ENOSPC)
        return r;
    if (json_object_set_new(answer, "member_in_the_way", json_string(member)) < 0)
        return error_oom(error);
    return 0;
}

int capacity_decide(void *userdata, json_t *answer, Error *error) {
    const CapacityInput *input = userdata;
    const Spec *spec = input->spec;
    auto_free Slot *slots = NULL;

    assert_unprivileged();
    int r = limits_check_fit(spec, SLICE, input->slice_memory, error);
    if (r < 0)
        return r;
    r = list_slots(&slots, answer);
    if (r < 0)
        return error_system(error, r, "cannot count the running jobs in " SBX_RUNTIME_DIR);
    Running running = {slots, (size_t)r};
    if (!input->has_swept && has_abandoned_disks(&running))
        return error_set(error, EAGAIN, "a job that has ended has left its disks");

    r = check_room(input, &running, answer, error);
    if (r < 0 && !spec->slot.pooled)
        return find_member_in_the_way(input, &running, answer, error);
    if (r < 0)
        return r;
    return limits_check_in_force(spec, input->plan, answer, error);
}
