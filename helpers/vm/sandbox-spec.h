/* What this sandbox is: its spec, its machine and its files. Every file may read them. */
#pragma once

#include "root-setup.h"

void sandbox_spec_init(const Spec *spec, const Machine *machine, const JobFiles *files);
void sandbox_spec_done(void);

const Spec *sandbox_spec(void);
const Machine *sandbox_machine(void);
const JobFiles *sandbox_files(void);
const char *sandbox_name(void);
bool sandbox_is_template(void);
/* The size in bytes of each of the two writable disks. */
uint64_t sandbox_disk_size(void);

uint64_t setting_number(Key key);
const char *setting_text(Key key);
/* Whether the job or its caller asked for the value, so that it is not a default. */
bool setting_was_asked(Key key);

/* Notes that the guest was given a secret. Its memory may keep that for good. */
void sandbox_note_secrets(void);
/* Applies the settings and the environment of a `configure` request. After a failure the sandbox must end:
 * half of the settings may be in place, with no ceiling applied to them. */
int sandbox_apply_workload(const json_t *settings, const json_t *environment, Error *error);
/* Gives a workload setting a new value, which counts as asked for. It applies no ceiling. */
int sandbox_change_setting(Key key, const char *text, Error *error);
/* Applies the settings and the environment of the saved supervisor state. */
int sandbox_apply_saved_workload(const json_t *settings, const json_t *environment, Error *error);
/* Uses the image's working directory, if it has one and none was set. */
void sandbox_use_image_working_directory(void);
/* Reads the slot of a member of the pool again. Returns whether it has just been given to an owner. */
bool sandbox_check_left_pool(void);
/* Puts a built image's variables below the sandbox's, and makes its user the default. It empties `config`. */
int sandbox_take_built_image(Image *config, Error *error);
