package shim

import (
	"net"
	"net/netip"
	"os"

	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// mtu is near the most that IP allows, since each packet costs both sides a system call.
const mtu = 65000

// connectNetwork gives the sandbox an interface that every route leads to, and returns the other end of that.
func (k *kernel) connectNetwork() (packets *os.File, err error) {
	packets, theirs, err := packetPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	link := sentryapi.FDBasedLink{
		Name: "eth0", MTU: mtu, NumChannels: 1, ProcessorsPerChannel: 1, QDisc: config.QDiscNone,
		// It carries bare IP packets, and nothing damages them on the way.
		IsProxy: true, TXChecksumOffload: true, RXChecksumOffload: true,
	}
	for _, own := range []netip.Addr{guestapi.OwnIPv4, guestapi.OwnIPv6} {
		link.Addresses = append(link.Addresses, sentryapi.IPWithPrefix{Address: own.AsSlice(), PrefixLen: own.BitLen()})
		everywhere := net.IPNet{IP: make(net.IP, own.BitLen()/8), Mask: net.CIDRMask(0, own.BitLen())}
		link.Routes = append(link.Routes, sentryapi.Route{Destination: everywhere})
	}
	return packets, k.call(sentryapi.ContMgrSetNetworkArgs, &sentryapi.CreateLinksAndRoutesArgs{
		FilePayload:   urpc.FilePayload{Files: []*os.File{theirs}},
		LoopbackLinks: []sentryapi.LoopbackLink{sentryapi.DefaultLoopbackLink},
		FDBasedLinks:  []sentryapi.FDBasedLink{link},
	}, nil)
}
