package sbx

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
)

var imagePattern = regexp.MustCompile(`^\w[\w.:-]*$`)

// Build is what BuildImage needs besides the image's name.
type Build struct {
	BuildOptions
	// Context is the path of a folder, or of a tar that may be gzipped. It may be "".
	Context string
	// Exclude has names that are not sent, at any depth, such as ".git".
	Exclude []string
	// Log is given each line of the log as it is made. It may be nil.
	Log func(line string)
}

func (b *Build) writeContext(to io.Writer) error {
	if b.Context == "" {
		return nil
	}
	info, err := os.Stat(b.Context)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return copyFrom(to, b.Context)
	}
	return writeTar(to, b.Context, b.Exclude)
}

// buildLog reads the events of one build.
type buildLog struct {
	log      func(string)
	hasBegun bool
	image    Image
}

func (l *buildLog) read(body io.Reader) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, longestReply)
	lines.Split(wholeLines)
	for lines.Scan() {
		if !bytes.HasPrefix(lines.Bytes(), dataField) {
			continue
		}
		var event BuildEvent
		if err := decode(lines.Bytes()[len(dataField):], &event); err != nil {
			return err
		}
		if event.Image != nil {
			l.image = *event.Image
			return nil
		}
		if event.Error != nil {
			return &APIError{ErrorDetail: *event.Error, HTTPStatus: int(event.HTTPStatus)}
		}
		l.hasBegun = true
		if event.Type == "log" && l.log != nil {
			l.log(event.Text)
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return failure(errCutShort)
}

// BuildImage builds an image from a Dockerfile, and gives it the name. A failed step gives an APIError
// with the Code "build_failed", its Line and its Output. Cancelling ctx cancels the build.
func (c *Client) BuildImage(ctx context.Context, name string, build Build) (Image, error) {
	order, err := json.Marshal(struct {
		Name string `json:"name"`
		BuildOptions
	}{name, build.BuildOptions})
	if err != nil {
		return Image{}, fmt.Errorf("sbx: %w", err)
	}
	r := request{method: http.MethodPost, path: "/v1/builds", mediaType: mediaBytes}
	r.produce = func(to io.Writer) error {
		if _, err := fmt.Fprintf(to, "%s\n", order); err != nil {
			return err
		}
		return build.writeContext(to)
	}

	events := buildLog{log: build.Log}
	for failures := 0; ; failures++ {
		err := c.connection.attempt(ctx, r, c.connection.timeout, events.read)
		// A step may have had effects elsewhere, so only the caller may run it again.
		if err == nil || events.hasBegun && ctx.Err() == nil {
			return events.image, err
		}
		if err = c.connection.pauseAfter(ctx, err, failures); err != nil {
			return Image{}, err
		}
	}
}

func pathOfImage(image string) (string, error) {
	if !imagePattern.MatchString(image) {
		return "", errors.New("sbx: an image's name has letters, digits and '_', and after the first also '.:-'")
	}
	return "/v1/images/" + image, nil
}

func (c *Client) changeImage(ctx context.Context, image, verb string, members any) (Image, error) {
	path, err := pathOfImage(image)
	if err != nil {
		return Image{}, err
	}
	return post[Image](ctx, c.connection, request{path: path + "/" + verb}, members)
}

// GetImage finds one of your own images by its name or id.
func (c *Client) GetImage(ctx context.Context, image string) (Image, error) {
	path, err := pathOfImage(image)
	if err != nil {
		return Image{}, err
	}
	return call[Image](ctx, c.connection, request{method: http.MethodGet, path: path})
}

// TagImage gives an image one more name, which any other image then loses.
func (c *Client) TagImage(ctx context.Context, image, name string) (Image, error) {
	return c.changeImage(ctx, image, "tag", map[string]string{"name": name})
}

// WarmImage saves an image's started guest anew, as is needed after an upgrade of the host.
func (c *Client) WarmImage(ctx context.Context, image string, options *WarmOptions) (Image, error) {
	return c.changeImage(ctx, image, "warm", orZero(options))
}

// DeleteImage removes a name, or by its id an image. An image goes with its last name.
func (c *Client) DeleteImage(ctx context.Context, image string) error {
	path, err := pathOfImage(image)
	if err != nil {
		return err
	}
	return c.connection.delete(ctx, path)
}
