/* Finding out what this host can run. */
#include "offer.h"

#include "client-launch.h"
#include "data-source.h"
#include "file.h"
#include "image.h"
#include "paths.h"
#include "slot.h"
#include "task-queue.h"
#include "vmm-choice.h"

/* The most that VCPUs= takes, in thousandths. */
#define VCPUS_MILLI_MAX 32000

int offer_init(Offer *offer, Error *error) {
    *offer = (Offer){.findings = json_object()};
    if (!offer->findings)
        return error_oom(error);
    return seal_load(SBX_API_DIR, &offer->seal, error);
}

static json_t *list_images(void) {
    auto_strv char **names = NULL;
    json_t *usable = json_pack("[s]", IMAGE_OF_LATER_WORKERS);

    (void)image_names(SBX_IMAGES_DIR, &names);
    STRV_EACH (name, names) {
        ON_EXIT(image_done) Image image = {0};
        if (image_open(SBX_IMAGES_DIR, *name, NULL, &image, &(Error){0}) >= 0)
            json_array_append_new(usable, json_string(*name));
    }
    return usable;
}

static bool may_grant(const char *name) {
    auto_source DataSource source = {0};
    Error ignored = {0};

    if (data_source_load(SBX_SOURCE_CONF_DIR, name, &source, &ignored) < 0)
        return false;
    return data_source_check_user(&source, geteuid(), &ignored) >= 0;
}

static json_t *list_sources(void) {
    auto_closedir DIR *stream = dir_stream(AT_FDCWD, SBX_SOURCE_CONF_DIR);
    json_t *grantable = json_array();

    DIR_EACH (entry, stream) {
        char name[NAME_LENGTH_MAX + 1];
        if (!job_name_from_entry(entry->d_name, ".conf", name))
            continue;
        if (may_grant(name))
            json_array_append_new(grantable, json_string(name));
    }
    return grantable;
}

uint64_t offer_slots(const Offer *offer) {
    return json_get_number(offer->json, "slots", 0);
}

uint64_t offer_memory_for(const Offer *offer, const Worker *worker, const json_t *needs) {
    bool has_grants = json_array_size(json_object_get(needs, "grants")) > 0;
    Machine machine = {
        .memory = json_get_number(needs, "memory", 0),
        .vcpus = (unsigned)howmany(json_get_number(needs, "vcpus", 0), 1000),
        .has_network = json_get_flag(needs, "network"),
        .emulated = worker_setting(worker, KEY_EMULATE),
    };

    return vmm_room(offer->vmm, &machine, has_grants);
}

/* This assumes the largest overhead that a sandbox can have, so that every task within the offer fits. */
static uint64_t largest_guest_memory(const Offer *offer, const Worker *worker) {
    auto_json json_t *largest = json_pack("{s:I,s:i,s:b,s:[s]}", "memory", (json_int_t)offer->memory, "vcpus",
                                          VCPUS_MILLI_MAX, "network", true, "grants", "any");
    uint64_t overhead = offer_memory_for(offer, worker, largest) - offer->memory;
    uint64_t memory = offer->memory - MIN(offer->memory, overhead);

    memory = MIN(memory, worker_setting(worker, KEY_MAX_MEMORY));
    return memory / MIB * MIB;
}

static uint64_t count_slots(const Worker *worker) {
    if (worker->settings.of[KEY_TASK_SLOTS].text)
        return worker_setting(worker, KEY_TASK_SLOTS);
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    return (uint64_t)MIN(MAX(cores, 1), SLOTS_MAX);
}

/* A ceiling of "infinity" does not fit in JSON's signed integers. */
static json_int_t ceiling_as_json(const Worker *worker, Key key) {
    return (json_int_t)MIN(worker_setting(worker, key), INT64_MAX);
}

int offer_refresh(Offer *offer, Worker *worker, Error *error) {
    int r = client_ask_room(&offer->memory, error);
    if (r < 0) {
        worker_set_obstacle(worker, error);
        /* sbx-launch may be away only briefly, so its last answer stands, if there was one. */
        if (offer->memory == 0)
            return r;
        *error = (Error){0};
    }
    r = vmm_find_installed(&worker->settings, &offer->vmm, error);
    if (r < 0)
        return r;
    *error = (Error){0};

    json_decref(offer->json);
    offer->json =
        json_pack("{s:s,s:I,s:o,s:o,s:I,s:I,s:I,s:s,s:O,s:s}", "worker", worker->id.text, "slots",
                  (json_int_t)count_slots(worker), "images", list_images(), "sources", list_sources(),
                  "memory", (json_int_t)largest_guest_memory(offer, worker), "vcpus",
                  ceiling_as_json(worker, KEY_MAX_VCPUS), "disk", ceiling_as_json(worker, KEY_MAX_DISK),
                  "seal", offer->seal.name, "findings", offer->findings, "architecture", SBX_ARCHITECTURE);
    if (!offer->json)
        return error_oom(error);
    return 0;
}
