package sbx

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const transferBlock = 256 << 10

// producedBody is the body of a request that a function writes while it is sent.
type producedBody struct {
	*io.PipeReader
	timer   *time.Timer
	silence time.Duration
	failed  chan error
}

func startProducing(produce func(io.Writer) error, timer *time.Timer, silence time.Duration) *producedBody {
	reader, writer := io.Pipe()
	body := &producedBody{reader, timer, silence, make(chan error, 1)}
	go func() {
		buffered := bufio.NewWriterSize(writer, transferBlock)
		err := produce(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		if err != nil && !errors.Is(err, io.ErrClosedPipe) {
			body.failed <- fmt.Errorf("sbx: %w", err)
		}
		writer.CloseWithError(err)
	}()
	return body
}

// Read restarts the timer, because an upload that makes progress is not silent.
func (b *producedBody) Read(into []byte) (int, error) {
	b.timer.Reset(b.silence)
	return b.PipeReader.Read(into)
}

func copyFrom(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

func packEntry(archive *tar.Writer, path, name string, info fs.FileInfo) (err error) {
	header := tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatGNU}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(path)
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
	default:
		return nil
	}
	if err == nil {
		err = archive.WriteHeader(&header)
	}
	if err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	return copyFrom(archive, path)
}

// packFolder follows no link, and leaves devices out.
func packFolder(archive *tar.Writer, folder, prefix string, excluded map[string]bool) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if excluded[entry.Name()] {
			continue
		}
		path, name := filepath.Join(folder, entry.Name()), prefix+entry.Name()
		info, err := entry.Info()
		if err == nil {
			err = packEntry(archive, path, name, info)
		}
		if err == nil && info.IsDir() {
			err = packFolder(archive, path, name+"/", excluded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeTar writes a tar of the folder's contents.
func writeTar(to io.Writer, folder string, exclude []string) error {
	excluded := map[string]bool{}
	for _, name := range exclude {
		excluded[name] = true
	}
	archive := tar.NewWriter(to)
	if err := packFolder(archive, folder, "", excluded); err != nil {
		return err
	}
	return archive.Close()
}

// UploadOptions is for Upload.
type UploadOptions struct {
	// User is the guest's user whose rights are used; the sandbox's by default.
	User string
	// Exclude has names to leave out at any depth, such as ".git".
	Exclude []string
}

// Upload streams a local file to path, or a local folder's contents into the folder path.
func (s *Sandbox) Upload(ctx context.Context, source, path string, options *UploadOptions) (FileReport, error) {
	info, err := os.Stat(source)
	if err != nil {
		return FileReport{}, fmt.Errorf("sbx: %w", err)
	}
	if !info.IsDir() {
		r := s.fileWrite(path, FileOptions{User: orZero(options).User, Mode: info.Mode().Perm()})
		r.produce = func(to io.Writer) error { return copyFrom(to, source) }
		return call[FileReport](ctx, s.connection, r)
	}

	r := s.archiveWrite(path, &FileOptions{User: orZero(options).User})
	r.produce = func(to io.Writer) error { return writeTar(to, source, orZero(options).Exclude) }
	return call[FileReport](ctx, s.connection, r)
}

// replace has something made under a new name, which then takes the place of path. No link is followed.
func replace(path string, makeDraft func(draft string) error) error {
	random := make([]byte, 8)
	if _, err := rand.Read(random); err != nil {
		return err
	}
	draft := filepath.Join(filepath.Dir(path), fmt.Sprintf(".sbx-%x", random))
	defer os.Remove(draft)
	if err := makeDraft(draft); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func storeFile(path string, content io.Reader, mode fs.FileMode, modified time.Time) error {
	return replace(path, func(draft string) error {
		file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm())
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		if closeErr := file.Close(); err == nil {
			err = closeErr
		}
		if err != nil {
			return err
		}
		return os.Chtimes(draft, modified, modified)
	})
}

// arePlainNames allows for Windows, which has more separators than the guest has.
func arePlainNames(names []string) bool {
	for _, name := range names {
		if name == "." || name == ".." || filepath.Base(name) != name {
			return false
		}
	}
	return true
}

// staysInside allows ".." only at the start. After a name, which may be a link itself, it could lead anywhere.
func staysInside(target string, depth int) bool {
	var names []string
	for _, step := range strings.Split(target, "/") {
		if step == ".." && names == nil {
			depth--
		} else if step != "" && step != "." {
			names = append(names, step)
		}
	}
	return depth >= 0 && arePlainNames(names) && !strings.HasPrefix(target, "/")
}

func makeRealFolder(path string, mode fs.FileMode) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return nil
	}
	return os.Mkdir(path, mode.Perm()|0o700)
}

// unpack writes nothing through a link or outside the folder, because the guest chose the names.
func unpack(body io.Reader, folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	realFolders := map[string]bool{filepath.Clean(folder): true}
	for archive := tar.NewReader(body); ; {
		header, err := archive.Next()
		if err == io.EOF {
			// Only the end of the reply shows that the download was not cut.
			_, err = io.Copy(io.Discard, body)
			return err
		} else if err != nil {
			return err
		}
		names := strings.Split(strings.TrimSuffix(header.Name, "/"), "/")
		path := filepath.Join(folder, filepath.Join(names...))
		if !arePlainNames(names) || !realFolders[filepath.Dir(path)] {
			return fmt.Errorf("sbx: the archive has an unsafe name: %q", header.Name)
		}

		switch mode := fs.FileMode(header.Mode); {
		case header.Typeflag == tar.TypeDir:
			err = makeRealFolder(path, mode)
			realFolders[path] = true
		case header.Typeflag == tar.TypeSymlink && staysInside(header.Linkname, len(names)-1):
			err = replace(path, func(draft string) error { return os.Symlink(header.Linkname, draft) })
		case header.Typeflag == tar.TypeReg:
			err = storeFile(path, archive, mode, header.ModTime)
		}
		if err != nil {
			return err
		}
	}
}

// Download streams a file to the local path target, or a folder's contents into that folder. No file is left half
// written, and no link that leads outside the folder is made.
func (s *Sandbox) Download(ctx context.Context, path, target string, options *FileOptions) error {
	entry, err := s.Stat(ctx, path, options)
	if err != nil {
		return err
	}
	r := request{method: http.MethodGet, path: s.path + "/archive", query: fileQuery(path, options)}
	store := func(body io.Reader) error { return unpack(body, target) }
	if entry.Type != FileTypeDirectory && entry.TargetType != FileTypeDirectory {
		mode := fs.FileMode(entry.Mode)
		if entry.Type != FileTypeFile {
			mode = 0o644
		}
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			return err
		}
		r.path = s.path + "/files"
		store = func(body io.Reader) error { return storeFile(target, body, mode, time.Unix(int64(entry.Modified), 0)) }
	}

	for failures := 0; ; failures++ {
		if err = s.connection.attempt(ctx, r, s.connection.timeout, store); err == nil {
			return nil
		}
		if err = s.connection.pauseAfter(ctx, err, failures); err != nil {
			return err
		}
	}
}
