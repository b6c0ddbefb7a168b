// Package version names this build of Kerf.
package version

// Number is Kerf's version.
const Number = "0.2.0"

// PBS is the value of pbs_version. Toil picks its dialect by the word PBSPro.
const PBS = "Kerf " + Number + " PBSPro-compatible"
