#include "textflag.h"

#define SYS_exit 93
#define SYS_nanosleep 101
#define SYS_prctl 167
#define SYS_clone 220
#define PR_SET_PDEATHSIG 1
#define SIGKILL 9

// func cloneHolder(flags uintptr, lifetime *unix.Timespec) int
TEXT ·cloneHolder(SB), NOSPLIT|NOFRAME, $0-24
	MOVD flags+0(FP), R0
	MOVD lifetime+8(FP), R9 // the child must not read the stack, which it shares
	MOVD $0, R1
	MOVD $0, R2
	MOVD $0, R3
	MOVD $0, R4
	MOVD $SYS_clone, R8
	SVC
	CBZ R0, child
	MOVD R0, ret+16(FP)
	RET

child:
	MOVD $PR_SET_PDEATHSIG, R0
	MOVD $SIGKILL, R1
	MOVD $SYS_prctl, R8
	SVC
	MOVD R9, R0
	MOVD $0, R1
	MOVD $SYS_nanosleep, R8
	SVC
	MOVD $0, R0
	MOVD $SYS_exit, R8
	SVC
	JMP child // not reached
