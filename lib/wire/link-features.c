/* The names of the link's features, and their fields in a frame. */
#include "link-features.h"

static const char *const feature_names[LINK_FEATURE_COUNT] = {
    [LINK_FEATURE_ERRNO] = "errno",
    [LINK_FEATURE_EARLY_CLAIM] = "early_claim",
    [LINK_FEATURE_PROCESS] = "process",
    [LINK_FEATURE_SHELL] = "shell",
    [LINK_FEATURE_CONTEXTS] = "contexts",
    [LINK_FEATURE_EXTENDED_TREE] = "extended_tree",
    [LINK_FEATURE_RESULTS_CHOICE] = "results_choice",
    [LINK_FEATURE_BASELINE] = "baseline",
    [LINK_FEATURE_QUERY] = "query",
    [LINK_FEATURE_PORTS] = "ports",
    [LINK_FEATURE_USAGE] = "usage",
    [LINK_FEATURE_TRIM] = "trim",
    [LINK_FEATURE_FILES] = "files",
    [LINK_FEATURE_WIDE_WINDOW] = "wide_window",
    [LINK_FEATURE_HOME] = "home",
    [LINK_FEATURE_VOLUMES] = "volumes",
};

const char *link_feature_name(LinkFeature feature) {
    return feature_names[feature];
}

bool link_feature_from_name(const char *name, LinkFeature *ret) {
    for (LinkFeature feature = 0; feature < LINK_FEATURE_COUNT; feature++) {
        if (str_equal(name, feature_names[feature])) {
            *ret = feature;
            return true;
        }
    }
    return false;
}

LinkFeatures link_features_all(void) {
    LinkFeatures features;

    for (LinkFeature feature = 0; feature < LINK_FEATURE_COUNT; feature++)
        features.has[feature] = true;
    return features;
}

bool link_features_has_name(const LinkFeatures *features, const char *name) {
    LinkFeature feature;

    if (!link_feature_from_name(name, &feature))
        return false;
    return features->has[feature];
}

void fields_add_features(Fields *fields, const LinkFeatures *features) {
    for (LinkFeature feature = 0; feature < LINK_FEATURE_COUNT; feature++)
        if (features->has[feature])
            fields_add(fields, "feature", feature_names[feature]);
}

LinkFeatures frame_features(const Frame *frame) {
    LinkFeatures features = {0};
    const char *name = NULL;

    while ((name = frame_field(frame, "feature", name))) {
        LinkFeature feature;

        if (link_feature_from_name(name, &feature))
            features.has[feature] = true;
    }
    return features;
}

int frame_errno(const Frame *frame) {
    uint64_t number = frame_number(frame, "errno", 0);

    return number <= LINK_ERRNO_MAX ? (int)number : 0;
}
