#include "envd-user.h"

#include <strings.h>

#define BASIC_PREFIX "Basic "
#define ROOT_UID "0"

/* Whether the guest has such a user shows only once it is asked to do something. */
static int take_name(const Call *call, const char *name, GuestUser *ret, Error *error) {
    if (name[0] == '\0')
        name = call->sandbox.user;
    if (!name_valid(name))
        return refuse(error, "unknown_user", "'%.80s' is not the name of a user; " NAME_RULE, name);
    snprintf(ret->name, sizeof ret->name, "%s", name);
    return 0;
}

/* A proxy in between may use another scheme for its own purpose, so any other is ignored. */
int user_from_authorization(const Call *call, GuestUser *ret, Error *error) {
    const char *header = call_header(call, "Authorization") ?: "";
    auto_free char *credentials = NULL;

    if (strncasecmp(header, BASIC_PREFIX, strlen(BASIC_PREFIX)) != 0)
        return take_name(call, "", ret, error);

    auto_json json_t *encoded = json_pack("{s:s}", "base64", header + strlen(BASIC_PREFIX));
    if (json_to_bytes(encoded, &credentials) < 0)
        return refuse(error, "unknown_user", "Authorization must have USER: in base64");
    credentials[strcspn(credentials, ":")] = '\0';
    return take_name(call, credentials, ret, error);
}

int user_from_query(const Call *call, GuestUser *ret, Error *error) {
    return take_name(call, call_argument(call, "username") ?: "", ret, error);
}

FileTarget user_file_target(const Call *call, const GuestUser *user, const char *path) {
    if (path[0] == '\0')
        path = call->sandbox.folder ?: "~";
    return (FileTarget){.path = path, .user = ROOT_UID, .owner = user->name, .home = user->name};
}
