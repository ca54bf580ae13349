package catalog

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestPullMustKeepUpARate(t *testing.T) {
	for bytesEachSecond, wantEnded := range map[int]bool{0: true, 1: true, 30 << 10: true, 40 << 10: false, 10 << 20: false} {
		synctest.Test(t, func(t *testing.T) {
			var ended atomic.Bool
			p := newPull(func() { ended.Store(true) })
			defer p.stall.Stop()
			for range 600 {
				time.Sleep(time.Second)
				p.progress(bytesEachSecond)
			}
			if ended.Load() != wantEnded {
				t.Errorf("at %d bytes a second, ended is %v", bytesEachSecond, ended.Load())
			}
		})
	}
}
