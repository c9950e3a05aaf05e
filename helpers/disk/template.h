/* Templates: guests that are saved before they have an identity, for sandboxes to be restored from.
 *
 * sbx-template@KEY.service boots a guest and saves it. It then rehearses a start from it, which proves that
 * it works and shows which pages a start reads, and publishes it by a rename. Only the machine's shape comes
 * from the job that asked for it. */
#pragma once

#include "saved-guest.h"
#include "unit.h"

/* In a template's folder, beside the parts: */
#define TEMPLATE_WORKING_SET "working-set" /* the numbers of the chunks of its memory that a start reads */
#define TEMPLATE_IMAGE_LINK "image"

/* The most that the kernel is sure to read ahead for one request. */
#define TEMPLATE_CHUNK (128 * KIB)

bool template_key_valid(const char *key);
JobPath template_path(const char *key);

/* Opens the template that the planner named, and has it built first if it does not exist. If that fails, it
 * logs a warning and leaves the job to boot. */
void template_obtain(sd_bus *bus, Spec *spec, const json_t *wanted, SavedGuest *ret);

/* The steps of sbx-template@.service. */
int template_rehearse(const char *name, const char *invocation);
int template_publish(const char *name, const char *invocation);
void template_discard_draft(const char *name);
