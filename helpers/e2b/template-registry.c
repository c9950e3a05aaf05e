#include "template-registry.h"

#include <ctype.h>

#include "dockerfile-outline.h"
#include "refusal.h"

#define IMAGE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.:/@-"
#define DOCKER_HUB "docker.io/"

int registry_qualify_image(const char *image, char **ret, Error *error) {
    size_t length = strlen(image), first = strcspn(image, "/");

    if (!isalnum((unsigned char)image[0]) || strspn(image, IMAGE_CHARACTERS) != length ||
        length > OUTLINE_WORD_MAX - strlen(DOCKER_HUB))
        return refuse(error, "bad_request", "'%.300s' is not the name of an image, such as python:3.13",
                      image);

    /* buildah also takes names such as "dir:/etc" and "oci-archive:file", for files of the builder's. */
    const char *colon = memchr(image, ':', first);
    bool has_port = colon && colon + 1 + strspn(colon + 1, "0123456789") == image + first && colon[1] != '/';
    bool has_registry = image[first] == '/' && (colon ? has_port : memchr(image, '.', first) != NULL);
    *ret = text_format("%s%s", has_registry ? "" : DOCKER_HUB, image);
    return *ret ? 0 : error_oom(error);
}

static int read_login(const json_t *credentials, const char **ret_user, const char **ret_password,
                      Error *error) {
    const char *type = json_get_text(credentials, "type", "");

    /* A key of Amazon's is no login. Exchanging it for one takes a call to Amazon, and this front has no
     * network. */
    if (str_equal(type, "aws"))
        return refuse(error, "bad_request",
                      "this host cannot log in with an AWS key; give the user name AWS, and the output of "
                      "'aws ecr get-login-password' as the password");
    if (str_equal(type, "gcp")) {
        *ret_user = "_json_key";
        *ret_password = json_get_text(credentials, "serviceAccountJson", "");
    } else if (str_equal(type, "registry")) {
        *ret_user = json_get_text(credentials, "username", "");
        *ret_password = json_get_text(credentials, "password", "");
    } else
        return refuse(error, "bad_request", "the type of fromImageRegistry must be registry or gcp");
    return 0;
}

int registry_make_logins(const char *qualified_image, const json_t *credentials, char **ret, Error *error) {
    const char *user = "", *password = "";

    int r = read_login(credentials, &user, &password, error);
    if (r < 0)
        return r;
    if (user[0] == '\0' || password[0] == '\0' || strchr(user, ':'))
        return refuse(error, "bad_request",
                      "fromImageRegistry needs a user name with no ':', and a password");

    auto_free char *login = text_format("%s:%s", user, password);
    if (!login)
        return error_oom(error);
    auto_json json_t *logins =
        json_pack("{s:{s%:{s:o}}}", "auths", qualified_image, strcspn(qualified_image, "/"), "auth",
                  json_base64(login, strlen(login)));
    *ret = json_dumps(logins, JSON_COMPACT);
    return *ret ? 0 : error_oom(error);
}
