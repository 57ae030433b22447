format: 1
modules: [cumm]
no_arm: its makers publish wheels only for x86-64
# spconv brings the build that it needs.
other_builds: [cumm-cu102, cumm-cu111, cumm-cu113, cumm-cu114, cumm-cu116, cumm-cu117, cumm-cu118,
               cumm-cu120, cumm-cu121, cumm-cu122, cumm-cu124, cumm-cu126, cumm-cu128]
proof: locked
