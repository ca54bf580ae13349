package mcp

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif" // for image.Decode
	"image/jpeg"
	"image/png"
	"iter"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	_ "golang.org/x/image/bmp" // for image.Decode
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // for image.Decode
	"golang.org/x/sync/semaphore"
)

const (
	// maxSide is the most that the Claude API takes once a conversation has over 20 pictures.
	maxSide = 2000
	// maxBlockBytes is well below the API's 5 MB for one picture, since a conversation sends all of
	// its pictures in each request, and that holds 32 MB.
	maxBlockBytes = 1 << 20
	// maxPixels has room for a photo of 48 megapixels.
	maxPixels = 50_000_000
	// maxScans bounds the passes over a JPEG, each of which can take a few bytes and much time.
	maxScans = 100
	// maxDecodingBytes bounds the memory of all the pictures that are being decoded, and so of each.
	maxDecodingBytes = 512 << 20
	// minDecodingBytes covers the scaled copy and its encoding, and lets at most 8 pictures in at once.
	minDecodingBytes = maxDecodingBytes / 8
	jpegQuality      = 85
)

var (
	decoding = semaphore.NewWeighted(maxDecodingBytes)

	errNoPicture = errors.New("it is not a whole PNG, JPEG, GIF, WebP or BMP picture")
)

// imageBlock returns an untrusted picture in a form that clients take: as it is, or else scaled down.
// The note says if it was scaled. An error says why it cannot be shown, in words for the model.
func imageBlock(ctx context.Context, data []byte) (block *sdk.ImageContent, note string, err error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil || config.Width < 1 || config.Height < 1 {
		return nil, "", errNoPicture
	}
	// Each side first, so that the product cannot overflow.
	if max(config.Width, config.Height) > 1<<16 || config.Width*config.Height > maxPixels {
		return nil, "", errTooManyPixels(config)
	}
	memory := int64(minDecodingBytes + config.Width*config.Height*bytesPerPixel(config, format, data))
	if memory > maxDecodingBytes {
		return nil, "", errTooManyPixels(config)
	}
	if format == "jpeg" && bytes.Count(data, []byte{0xff, 0xda}) > maxScans {
		return nil, "", fmt.Errorf("it is a JPEG of over %d scans; save it again as a plain one", maxScans)
	}
	if err := decoding.Acquire(ctx, memory); err != nil {
		return nil, "", err
	}
	defer decoding.Release(memory)

	// Even one that fits is decoded: a damaged picture makes a model's API refuse every later request.
	picture, _, err := image.Decode(bytes.NewReader(data))
	if err != nil || picture.Bounds().Empty() {
		return nil, "", errNoPicture
	}
	side := max(config.Width, config.Height)
	turn := upright
	if format == "jpeg" {
		turn = orientationOf(data)
	}
	// Not every API takes a BMP or a GIF that moves, or reads a photo's orientation.
	if side <= maxSide && len(data) <= maxBlockBytes && format != "bmp" && format != "gif" && turn == upright {
		return &sdk.ImageContent{Data: data, MIMEType: "image/" + format}, "", nil
	}
	block, size := shrink(picture, format == "jpeg", turn)
	if full := turn.size(picture.Bounds().Size()); size != full {
		note = fmt.Sprintf("The picture is scaled down from %dx%d to %dx%d.", full.X, full.Y, size.X, size.Y)
	}
	return block, note, nil
}

func errTooManyPixels(config image.Config) error {
	return fmt.Errorf("its %dx%d pixels are too many to decode; scale it down first", config.Width, config.Height)
}

// bytesPerPixel returns the most memory that a decoder takes for each pixel.
func bytesPerPixel(config image.Config, format string, data []byte) int {
	switch {
	case format == "jpeg" && !isSequential(data):
		return 24 // every coefficient is kept until the end
	case config.ColorModel == color.RGBA64Model || config.ColorModel == color.NRGBA64Model:
		return 16
	}
	return 8 // an interlaced picture is there twice
}

// segmentsOf yields the marker and the content of each segment of a JPEG that comes before its pixels.
func segmentsOf(data []byte) iter.Seq2[byte, []byte] {
	const startOfScan = 0xda
	return func(yield func(byte, []byte) bool) {
		for at := 2; at+4 <= len(data) && data[at] == 0xff && data[at+1] != startOfScan; {
			end := min(at+2+int(binary.BigEndian.Uint16(data[at+2:])), len(data))
			if !yield(data[at+1], data[at+4:max(at+4, end)]) {
				return
			}
			at = end
		}
	}
}

// isSequential reports whether a JPEG is certainly not progressive, by the segments before its frame.
func isSequential(data []byte) bool {
	const baseline, extended, huffman, quantization, restartInterval = 0xc0, 0xc1, 0xc4, 0xdb, 0xdd
	const firstApplication, comment = 0xe0, 0xfe
	for marker := range segmentsOf(data) {
		switch {
		case marker == baseline || marker == extended:
			return true
		case marker == huffman || marker == quantization || marker == restartInterval:
		case marker < firstApplication || marker > comment:
			return false
		}
	}
	return false
}

// shrink returns a picture upright and within maxSide and maxBlockBytes, and its size.
func shrink(picture image.Image, isPhoto bool, turn orientation) (*sdk.ImageContent, image.Point) {
	size := picture.Bounds().Size()
	for side := min(max(size.X, size.Y), maxSide); ; side = side * 3 / 4 {
		small := turn.apply(scale(picture, side))
		var encoded bytes.Buffer
		// PNG keeps text and lines sharp.
		if !isPhoto && png.Encode(&encoded, small) == nil && encoded.Len() <= maxBlockBytes {
			return &sdk.ImageContent{Data: encoded.Bytes(), MIMEType: "image/png"}, small.Rect.Size()
		}
		encoded.Reset()
		_ = jpeg.Encode(&encoded, small, &jpeg.Options{Quality: jpegQuality}) // a buffer takes everything
		if encoded.Len() <= maxBlockBytes {
			return &sdk.ImageContent{Data: encoded.Bytes(), MIMEType: "image/jpeg"}, small.Rect.Size()
		}
		picture, isPhoto, turn = small, true, upright
	}
}

// scale returns a picture on white, with a longer side of the given length.
func scale(picture image.Image, side int) *image.RGBA {
	from := picture.Bounds()
	longer := max(from.Dx(), from.Dy())
	small := image.NewRGBA(image.Rect(0, 0, max(1, from.Dx()*side/longer), max(1, from.Dy()*side/longer)))
	draw.Draw(small, small.Rect, image.White, image.Point{}, draw.Src)
	// In bands, since the scaler keeps 32 bytes for each new column of each old row.
	const bandBytes = 16 << 20
	height := small.Rect.Dy()
	rows := max(1, bandBytes/32/small.Rect.Dx()*height/from.Dy())
	for y := 0; y < height; y += rows {
		to := image.Rect(0, y, small.Rect.Dx(), min(y+rows, height))
		band := from
		band.Min.Y, band.Max.Y = from.Min.Y+to.Min.Y*from.Dy()/height, from.Min.Y+to.Max.Y*from.Dy()/height
		draw.BiLinear.Scale(small, to, picture, band, draw.Over, nil)
	}
	return small
}
