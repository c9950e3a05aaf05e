/* The addresses of previews. */
#include "preview-url.h"

#include <ctype.h>

#include "text.h"

#define DIGITS "0123456789"
#define DOMAIN_LENGTH_MAX (HOST_NAME_SIZE - PREVIEW_LABEL_SIZE - sizeof "65535-.")

/* A port has one spelling, so that it has one origin. Returns what follows the port, or NULL. */
static const char *read_port(const char *text, uint16_t *ret) {
    size_t digits = strspn(text, DIGITS);

    if (digits == 0 || digits > strlen("65535") || text[0] == '0')
        return NULL;
    unsigned long port = strtoul(text, NULL, 10);
    if (port > UINT16_MAX)
        return NULL;
    *ret = (uint16_t)port;
    return text + digits;
}

/* A browser takes a host whose last label starts with a digit for an address. */
static bool may_have_subdomains(const char *domain) {
    const char *dot = strrchr(domain, '.');

    return strlen(domain) <= DOMAIN_LENGTH_MAX && !isdigit((unsigned char)(dot ? dot[1] : domain[0]));
}

static bool read_base(const char *text, PreviewBase *base) {
    const char *host = text_after(text, "https://");
    uint16_t port;

    base->is_https = host != NULL;
    if (!host)
        host = text_after(text, "http://");
    if (!host)
        return false;
    size_t length = strcspn(host, ":/");
    if (!host_name_normalize(host, length, base->domain) || !may_have_subdomains(base->domain))
        return false;

    const char *rest = host + length;
    if (rest[0] == ':') {
        rest = read_port(rest + 1, &port);
        if (!rest)
            return false;
        if (port != (base->is_https ? 443 : 80))
            snprintf(base->port_suffix, sizeof base->port_suffix, ":%u", port);
    }
    return rest[0] == '\0' || str_equal(rest, "/");
}

int preview_base_parse(const char *text, PreviewBase *ret, Error *error) {
    PreviewBase base = {0};

    if (!read_base(text, &base))
        return error_set(error, EINVAL,
                         "write a URL with a domain name and no path, such as https://preview.example or "
                         "http://localhost:8479");
    *ret = base;
    return 0;
}

bool preview_name_parse(const PreviewBase *base, const char *host, PreviewName *ret) {
    char normal[HOST_NAME_SIZE];
    size_t length = strcspn(host, ":");
    PreviewName name = {0};

    const char *own_port = host[length] ? host + length + 1 : "";
    if (own_port[strspn(own_port, DIGITS)] != '\0' || !host_name_normalize(host, length, normal))
        return false;
    const char *dash = read_port(normal, &name.port);
    if (!dash || dash[0] != '-')
        return false;

    const char *label = dash + 1;
    size_t label_length = strspn(label, "abcdefghijklmnopqrstuvwxyz" DIGITS);
    if (label_length == 0 || label_length >= sizeof name.label)
        return false;
    if (label[label_length] != '.' || !str_equal(label + label_length + 1, base->domain))
        return false;
    memcpy(name.label, label, label_length);
    *ret = name;
    return true;
}

char *preview_name_format(const PreviewBase *base, const PreviewName *name) {
    return text_format("%u-%s.%s%s", name->port, name->label, base->domain, base->port_suffix);
}
