package sbx

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"sort"
	"strconv"
	"time"
	"unicode/utf8"
)

// These keep a request of WriteFiles within the API's limits.
const (
	batchBytes = 2 << 20
	batchFiles = 1000
)

// FileOptions is for the methods on files and archives. A relative path starts at /workspace.
type FileOptions struct {
	// User is the guest's user whose rights are used; the sandbox's by default.
	User string
	// Mode is for WriteFile. If it is 0, a file that exists keeps its mode, and a new one gets 0o644.
	Mode fs.FileMode
	// Owner is for WriteFile, and needs the User root. It is the user who gets the file and the new folders.
	Owner string
	// Offset and Length are for ReadFile. A negative Offset counts back from the end, and a Length of 0 reads to it.
	Offset, Length int64
	// Depth is for ListFiles, and is 1 by default.
	Depth int
}

// WriteFilesOptions is for WriteFiles. User, Mode and Owner are as in FileOptions.
type WriteFilesOptions struct {
	User  string
	Mode  fs.FileMode
	Owner string
	// Attributes has the extended attributes of every file. NAME becomes user.NAME.
	Attributes map[string]string
}

// wirePaths puts all of the paths in base64 if one of them is not UTF-8, and then gives that encoding's name.
func wirePaths(paths ...*string) string {
	for _, candidate := range paths {
		if !utf8.ValidString(*candidate) {
			for _, each := range paths {
				*each = base64.StdEncoding.EncodeToString([]byte(*each))
			}
			return "base64"
		}
	}
	return ""
}

// pathMembers is the part of a request's body that names its path.
type pathMembers struct {
	Path     string `json:"path"`
	Encoding string `json:"encoding,omitempty"`
}

func membersFor(path string) pathMembers {
	encoding := wirePaths(&path)
	return pathMembers{path, encoding}
}

func fileQuery(path string, options *FileOptions) url.Values {
	sent := membersFor(path)
	return url.Values{"path": {sent.Path}, "encoding": {sent.Encoding}, "user": {orZero(options).User}}
}

// exactEntry makes an entry's path exact even if it is not UTF-8, so that it can be passed back.
func exactEntry(entry FileEntry, err error) (FileEntry, error) {
	if entry.PathBytes != nil {
		entry.Path = string(entry.PathBytes)
		entry.Name = path.Base(entry.Path)
	}
	return entry, err
}

// patient gives a connection that waits this much longer for an answer.
func (c *connection) patient(more time.Duration) *connection {
	longer := *c
	longer.timeout += more
	return &longer
}

// Stat describes a file or a folder. For a symbolic link, it describes the link.
func (s *Sandbox) Stat(ctx context.Context, path string, options *FileOptions) (FileEntry, error) {
	r := request{method: http.MethodGet, path: s.path + "/files/stat", query: fileQuery(path, options)}
	return exactEntry(call[FileEntry](ctx, s.connection, r))
}

type filePage struct {
	page[FileEntry]
	Cursor string `json:"cursor"`
}

func exactPage(listed filePage, err error) (filePage, error) {
	for i, entry := range listed.Data {
		listed.Data[i], _ = exactEntry(entry, nil)
	}
	return listed, err
}

// ListFiles lists a folder's entries by name, each folder followed by its own up to options.Depth.
func (s *Sandbox) ListFiles(ctx context.Context, path string, options *FileOptions) *Iterator[FileEntry] {
	r := request{method: http.MethodGet, path: s.path + "/files/list", query: fileQuery(path, options)}
	if depth := orZero(options).Depth; depth != 0 {
		r.query.Set("depth", strconv.Itoa(depth))
	}
	fetch := func() (page[FileEntry], error) {
		listed, err := exactPage(call[filePage](ctx, s.connection, r))
		r.query.Set("cursor", listed.Cursor)
		return listed.page, err
	}
	return &Iterator[FileEntry]{fetch: fetch, left: page[FileEntry]{HasMore: true}}
}

// MakeDir makes a folder and those above it.
func (s *Sandbox) MakeDir(ctx context.Context, path string, options *MakeDirOptions) (FileEntry, error) {
	members := struct {
		pathMembers
		MakeDirOptions
	}{membersFor(path), orZero(options)}
	return exactEntry(create[FileEntry](ctx, s.connection, s.path+"/files/mkdir", members))
}

// Move gives a file or a folder the path to, and makes the folders above that.
func (s *Sandbox) Move(ctx context.Context, path, to string, options *MoveOptions) (FileEntry, error) {
	encoding := wirePaths(&path, &to)
	members := struct {
		pathMembers
		MoveOptions
		To string `json:"to"`
	}{pathMembers{path, encoding}, orZero(options), to}
	return exactEntry(create[FileEntry](ctx, s.connection, s.path+"/files/move", members))
}

// Remove removes a file or a folder. It gives false if there was nothing to remove, which needs MissingOk.
func (s *Sandbox) Remove(ctx context.Context, path string, options *RemoveOptions) (bool, error) {
	members := struct {
		pathMembers
		RemoveOptions
	}{membersFor(path), orZero(options)}
	report, err := create[struct{ Removed bool }](ctx, s.connection, s.path+"/files/remove", members)
	return report.Removed, err
}

// Search finds names by Glob, lines by Pattern, or both. An Exclude that is empty but not nil leaves nothing out.
func (s *Sandbox) Search(ctx context.Context, path string, options *SearchOptions) (SearchResult, error) {
	given := orZero(options)
	members := struct {
		pathMembers
		SearchOptions
		Exclude *[]string `json:"exclude,omitempty"`
	}{pathMembers: membersFor(path), SearchOptions: given}
	if given.Exclude != nil {
		members.Exclude = &given.Exclude
	}
	c := s.connection.patient(time.Duration(given.TimeoutSeconds * float64(time.Second)))
	result, err := post[SearchResult](ctx, c, request{path: s.path + "/files/search"}, members)
	for i, match := range result.Matches {
		if match.PathBytes != nil {
			result.Matches[i].Path = string(match.PathBytes)
		}
	}
	return result, err
}

// Edit replaces a text that the file has exactly once, or with All each, and gives the count.
func (s *Sandbox) Edit(ctx context.Context, path, oldText, newText string, options *EditOptions) (int, error) {
	// encoding/json would put other characters in place of such bytes.
	if !utf8.ValidString(oldText) || !utf8.ValidString(newText) {
		return 0, fmt.Errorf("sbx: the texts for %q must be UTF-8", path)
	}
	members := struct {
		pathMembers
		EditOptions
		OldText string `json:"old_text"`
		NewText string `json:"new_text"`
	}{membersFor(path), orZero(options), oldText, newText}
	report, err := create[struct{ Replaced int }](ctx, s.connection, s.path+"/files/edit", members)
	return report.Replaced, err
}

// ReadFile reads a file, or the range of it that the options give.
func (s *Sandbox) ReadFile(ctx context.Context, path string, options *FileOptions) ([]byte, error) {
	query := fileQuery(path, options)
	for name, value := range map[string]int64{"offset": orZero(options).Offset, "length": orZero(options).Length} {
		if value != 0 {
			query.Set(name, strconv.FormatInt(value, 10))
		}
	}
	return s.connection.download(ctx, s.path+"/files", query)
}

func (s *Sandbox) fileWrite(path string, options FileOptions) request {
	query := fileQuery(path, &options)
	query.Set("owner", options.Owner)
	if options.Mode != 0 {
		query.Set("mode", fmt.Sprintf("%03o", uint32(options.Mode)))
	}
	return request{method: http.MethodPut, path: s.path + "/files", query: query, mediaType: mediaBytes}
}

// WriteFile writes a file, and makes the folders above it.
func (s *Sandbox) WriteFile(ctx context.Context, path string, data []byte, options *FileOptions) (FileReport, error) {
	r := s.fileWrite(path, orZero(options))
	r.body = data
	return call[FileReport](ctx, s.connection, r)
}

type fileToWrite struct {
	Path       string            `json:"path"`
	Content    json.RawMessage   `json:"content_base64"`
	Mode       fs.FileMode       `json:"mode,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
}

func (s *Sandbox) writeBatch(ctx context.Context, paths []string, files map[string][]byte, options WriteFilesOptions) ([]FileEntry, error) {
	if first := paths[0]; len(files[first]) > batchBytes && options.Attributes == nil {
		single := &FileOptions{User: options.User, Mode: options.Mode, Owner: options.Owner}
		if _, err := s.WriteFile(ctx, first, files[first], single); err != nil {
			return nil, err
		}
		entry, err := s.Stat(ctx, first, single)
		return []FileEntry{entry}, err
	}

	listed := make([]fileToWrite, len(paths))
	names := make([]*string, len(paths))
	for i, path := range paths {
		// A nil slice would be sent as null.
		content := strconv.Quote(base64.StdEncoding.EncodeToString(files[path]))
		listed[i] = fileToWrite{path, json.RawMessage(content), options.Mode, options.Attributes}
		names[i] = &listed[i].Path
	}
	members := struct {
		Encoding string        `json:"encoding,omitempty"`
		Files    []fileToWrite `json:"files"`
		User     string        `json:"user,omitempty"`
		Owner    string        `json:"owner,omitempty"`
	}{wirePaths(names...), listed, options.User, options.Owner}
	written, err := exactPage(post[filePage](ctx, s.connection, request{path: s.path + "/files/write"}, members))
	return written.Data, err
}

// WriteFiles writes each path as WriteFile does, in the order of the paths, with one request for about 2M of them.
// A failure leaves the files before it written.
func (s *Sandbox) WriteFiles(ctx context.Context, files map[string][]byte, options *WriteFilesOptions) ([]FileEntry, error) {
	var paths []string
	for path := range files {
		paths = append(paths, path)
	}
	sort.Strings(paths)

	var entries []FileEntry
	for len(paths) > 0 {
		count, total := 0, 0
		for ; count < len(paths) && count < batchFiles; count++ {
			total += len(paths[count]) + len(files[paths[count]])
			if count > 0 && total > batchBytes {
				break
			}
		}
		written, err := s.writeBatch(ctx, paths[:count], files, orZero(options))
		if err != nil {
			return entries, err
		}
		entries, paths = append(entries, written...), paths[count:]
	}
	return entries, nil
}

// ReadArchive reads a folder's contents as a tar. The guest chose its names: unpack it with care.
func (s *Sandbox) ReadArchive(ctx context.Context, path string, options *FileOptions) ([]byte, error) {
	return s.connection.download(ctx, s.path+"/archive", fileQuery(path, options))
}

func (s *Sandbox) archiveWrite(path string, options *FileOptions) request {
	return request{method: http.MethodPut, path: s.path + "/archive", query: fileQuery(path, options), mediaType: mediaTar}
}

// WriteArchive unpacks a tar, plain or gzipped, into a folder.
func (s *Sandbox) WriteArchive(ctx context.Context, path string, tar []byte, options *FileOptions) (FileReport, error) {
	r := s.archiveWrite(path, options)
	r.body = tar
	return call[FileReport](ctx, s.connection, r)
}
