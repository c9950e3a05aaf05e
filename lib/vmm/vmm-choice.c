/* Chooses a VMM by what is installed, its release, and whether the host has KVM. */
#include "vmm-choice.h"

#include "arch.h"
#include "paths.h"
#include "vmm-requirements.h"
#include "vmm-version.h"

/* Returns 1 if the release is refused, with the reason in the error, and 0 if it is not. */
typedef int (*ReleaseCheck)(const Vmm *vmm, Error *error);

/* VMM=auto takes the first of these that is usable. */
static const Vmm *const by_preference[] = {&vmm_firecracker, &vmm_qemu};

static int check_kvm(bool kvm_opens, Error *error) {
    const char *problem;

    if (!arch_has_virtualization())
        problem = ARCH_NO_VIRTUALIZATION;
    else if (!kvm_opens)
        problem = ARCH_NO_KVM_DEVICE;
    else
        return 0;

    error_set(error, ENODEV,
              "no KVM: %s. For trials alone, Emulate=yes under [Host] in " SBX_HOST_CONF
              " emulates the CPU, which is no security boundary",
              problem);
    return error_reason(error, ENODEV, "no_kvm");
}

static bool is_refused(const Vmm *vmm, const VmmVersion *version, Error *why) {
    const char *fault = vmm_requirements_for(vmm)->judge_version(version->text);

    if (!fault)
        return false;
    error_set(why, ENOEXEC, "%s %s %s; install a later release", vmm->name, version->text, fault);
    return true;
}

static int check_release(const Vmm *vmm, Error *error) {
    VmmVersion version;

    int r = vmm_version_find(vmm, &version, error);
    if (r < 0)
        return r;
    return is_refused(vmm, &version, error);
}

static int check_release_if_known(const Vmm *vmm, Error *error) {
    VmmVersion version;

    if (vmm_version_recall(vmm, &version) < 0)
        return 0;
    return is_refused(vmm, &version, error);
}

static int check_installed(const Vmm *vmm, bool emulate, Error *error) {
    const VmmRequirements *requirements = vmm_requirements_for(vmm);

    if (emulate && !requirements->can_emulate)
        return error_set(error, EINVAL, "it cannot emulate a CPU; remove this or Emulate=yes");
    return requirements->check_installed(error);
}

static bool suits_hardware(const Vmm *vmm, Error *why) {
    return vmm != &vmm_firecracker || arch_check_firecracker(why) >= 0;
}

/* `named` is NULL for VMM=auto. */
static int find_usable(const Vmm *named, bool emulate, ReleaseCheck check, VmmChoice *choice, Error *error) {
    for (size_t i = 0; i < COUNT_OF(by_preference); i++) {
        const Vmm *vmm = by_preference[i];
        if (named && named != vmm)
            continue;
        if (check_installed(vmm, emulate, error) < 0)
            continue;

        int r = suits_hardware(vmm, error) ? check(vmm, error) : 1;
        if (r < 0)
            return r;
        if (r == 0) {
            choice->vmm = vmm;
            return 0;
        }
        bool is_last = named || i + 1 == COUNT_OF(by_preference);
        if (!is_last)
            choice->passed_over = *error;
    }
    return -ENOENT;
}

static int choose(const Settings *settings, ReleaseCheck check, VmmChoice *ret, Error *error) {
    const Vmm *named = vmm_by_name(settings->of[KEY_VMM].text);
    VmmChoice choice = {0};

    int r = find_usable(named, settings->of[KEY_EMULATE].number, check, &choice, error);
    if (r >= 0) {
        *ret = choice;
        return 0;
    }
    if (choice.passed_over.message[0])
        error_prefix(error, r, "%s. No other VMM can be used", choice.passed_over.message);
    if (named)
        r = settings_blame(settings, KEY_VMM, r, error);
    return error_reason(error, r, "no_vmm");
}

int vmm_choose(const Settings *settings, bool kvm_opens, VmmChoice *ret, Error *error) {
    const Setting *emulate = &settings->of[KEY_EMULATE];

    if (!emulate->number) {
        int r = check_kvm(kvm_opens, error);
        if (r < 0 && emulate->origin)
            return settings_blame(settings, KEY_EMULATE, r, error);
        if (r < 0)
            return r;
        r = arch_check_vcpus(vmm_machine(settings, 0).vcpus, error);
        if (r < 0) {
            settings_blame(settings, KEY_VCPUS, r, error);
            return error_reason(error, r, "bad_request");
        }
    }
    return choose(settings, check_release, ret, error);
}

int vmm_find_installed(const Settings *settings, const Vmm **ret, Error *error) {
    VmmChoice choice = {0};

    int r = choose(settings, check_release_if_known, &choice, error);
    if (r < 0)
        return r;
    *ret = choice.vmm;
    return 0;
}
