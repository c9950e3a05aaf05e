/* What each key is called, who may set it and which values it takes. Only the files of lib/config use this.
 */
#pragma once

#include "settings.h"

#define KBIT UINT64_C(1000)

typedef enum ValueType {
    TYPE_NAME,
    TYPE_IMAGE,
    TYPE_SNAPSHOT,
    TYPE_CHOICE,
    TYPE_BOOLEAN,
    TYPE_COUNT,
    TYPE_MILLI,
    TYPE_SIZE,
    TYPE_RATE,
    TYPE_TIME,
    TYPE_HOST_PATH,
    TYPE_GUEST_PATH,
    TYPE_CALENDAR,
    TYPE_UID_RANGE,
    TYPE_ADDRESS_POOL,
    TYPE_POOL_SIZE,
    TYPE_DATABASE,
    TYPE_PREVIEW_URL,
    TYPE_DESTINATIONS,
    TYPE_RANGES,
    TYPE_GRANTS,
    TYPE_PORTS,
    TYPE_PORT_BOUNDS,
    TYPE_VOLUMES,
    TYPE_TEMPLATE_MAP,
    TYPE_COMMAND,
    TYPE_ASSIGNMENTS,
    TYPE_FILES,
    TYPE_SECRETS,
    TYPE_LABELS,
} ValueType;

typedef struct KeyInfo {
    const char *name, *option;
    Scope scope;
    ValueType type;
    const char *fallback; /* the built-in default */
    uint64_t min, max;    /* of a number; for a text that accumulates, `max` limits its length */
    const char *choices;
    KeyGroup group; /* 0 stands for KEYS_SANDBOXES. */
} KeyInfo;

const KeyInfo *key_info(Key key);
/* Returns KEY_COUNT for an unknown name. */
Key key_find(const char *name);

/* Whether each assignment adds to the key's text, instead of replacing it. */
bool key_accumulates(Key key);
/* Whether the key's value is kept in Setting.list, and not in Setting.text. */
bool key_is_list(Key key);

/* These two are in settings.c. The second is settings_blame() for a value that has not been stored. */
void setting_done(Setting *setting);
int setting_blame_value(Key key, const char *text, const char *origin, int code, Error *error);
