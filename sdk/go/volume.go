package sbx

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
)

const volumes = "/v1/volumes"

var volumePattern = regexp.MustCompile(`^\w[\w.-]*$`)

// Volume is a disk that outlives sandboxes, and that they mount. A path starts at the volume's top, and the options
// User and Owner do not apply.
//
// Each call on files starts a sandbox for a moment, so copy a folder in one call. It is refused as volume_in_use while
// another sandbox's use is in its way.
type Volume struct {
	object[VolumeInfo]
	ID, Name string
}

func newVolume(c *connection, info VolumeInfo) *Volume {
	return &Volume{newObject(c, volumes+"/"+info.ID, info), info.ID, info.Name}
}

// CreateVolume makes an empty volume.
func (c *Client) CreateVolume(ctx context.Context, name string, options *VolumeOptions) (*Volume, error) {
	info, err := create[VolumeInfo](ctx, c.connection, volumes, struct {
		Name string `json:"name"`
		*VolumeOptions
	}{name, options})
	if err != nil {
		return nil, err
	}
	return newVolume(c.connection, info), nil
}

// CreateVolumeFrom makes a volume with the contents of a local folder, or of a tar that may be gzipped. If they cannot
// be copied, the volume is removed again.
func (c *Client) CreateVolumeFrom(ctx context.Context, name, source string, options *VolumeOptions) (*Volume, error) {
	status, err := os.Stat(source)
	if err != nil {
		return nil, fmt.Errorf("sbx: %w", err)
	}
	volume, err := c.CreateVolume(ctx, name, options)
	if err != nil {
		return nil, err
	}
	if status.IsDir() {
		_, err = volume.Upload(ctx, source, "/", nil)
	} else {
		r := volume.files().archiveWrite("/", nil)
		r.produce = func(to io.Writer) error { return copyFrom(to, source) }
		_, err = call[FileReport](ctx, c.connection, r)
	}
	if err != nil {
		// The caller's context may be what has ended the copy.
		cleanUp, cancel := context.WithTimeout(context.Background(), cancelTimeout)
		defer cancel()
		_ = volume.Delete(cleanUp)
		return nil, err
	}
	return volume, nil
}

// GetVolume finds a volume by its name or its id.
func (c *Client) GetVolume(ctx context.Context, volume string) (*Volume, error) {
	if !volumePattern.MatchString(volume) {
		return nil, errors.New("sbx: a volume's name has letters, digits and '_', and after the first also '.-'")
	}
	info, err := call[VolumeInfo](ctx, c.connection, request{method: http.MethodGet, path: volumes + "/" + volume})
	if err != nil {
		return nil, err
	}
	return newVolume(c.connection, info), nil
}

// ListVolumes lists the volumes, newest first.
func (c *Client) ListVolumes(ctx context.Context) *Iterator[*Volume] {
	return list(ctx, c.connection, volumes, nil, func(info VolumeInfo) (*Volume, string) {
		return newVolume(c.connection, info), info.ID
	})
}

// At gives an item for the Volumes of a sandbox or a task, which mounts this volume at path for writing.
func (v *Volume) At(path string) VolumeMount { return VolumeMount{Volume: v.ID, Path: path} }

// ReadOnlyAt is At for a read-only mount, which any number of sandboxes can have.
func (v *Volume) ReadOnlyAt(path string) VolumeMount {
	return VolumeMount{Volume: v.ID, Path: path, ReadOnly: true}
}

// Delete removes the volume with its files, unless it is in use.
func (v *Volume) Delete(ctx context.Context) error { return v.connection.delete(ctx, v.path) }

// files gives the methods on files, whose routes are the same below a volume as below a sandbox.
func (v *Volume) files() *Sandbox {
	return &Sandbox{object: object[SandboxInfo]{connection: v.connection, path: v.path}}
}

// Stat describes a file, a folder or a link.
func (v *Volume) Stat(ctx context.Context, path string) (FileEntry, error) {
	return v.files().Stat(ctx, path, nil)
}

// ListFiles lists a folder's entries by name, each folder followed by its own up to options.Depth.
func (v *Volume) ListFiles(ctx context.Context, path string, options *FileOptions) *Iterator[FileEntry] {
	return v.files().ListFiles(ctx, path, options)
}

// Remove removes a file, a link or a folder. It gives false if nothing was there, which needs MissingOK.
func (v *Volume) Remove(ctx context.Context, path string, options *RemoveOptions) (bool, error) {
	return v.files().Remove(ctx, path, options)
}

// ReadFile reads a file, or a range of it.
func (v *Volume) ReadFile(ctx context.Context, path string, options *FileOptions) ([]byte, error) {
	return v.files().ReadFile(ctx, path, options)
}

// WriteFile writes a file, and makes the folders above it.
func (v *Volume) WriteFile(ctx context.Context, path string, data []byte, options *FileOptions) (FileReport, error) {
	return v.files().WriteFile(ctx, path, data, options)
}

// ReadArchive reads a folder's contents as a tar. A guest may have chosen its names: unpack it with care.
func (v *Volume) ReadArchive(ctx context.Context, path string) ([]byte, error) {
	return v.files().ReadArchive(ctx, path, nil)
}

// WriteArchive unpacks a tar, plain or gzipped, into a folder.
func (v *Volume) WriteArchive(ctx context.Context, path string, tar []byte) (FileReport, error) {
	return v.files().WriteArchive(ctx, path, tar, nil)
}

// Upload streams a local file to path, or a local folder's contents into the folder path.
func (v *Volume) Upload(ctx context.Context, source, path string, options *UploadOptions) (FileReport, error) {
	return v.files().Upload(ctx, source, path, options)
}

// Download streams a file to the local path target, or a folder's contents into that folder.
func (v *Volume) Download(ctx context.Context, path, target string) error {
	return v.files().Download(ctx, path, target, nil)
}
