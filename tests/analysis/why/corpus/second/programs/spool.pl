# spool.pl LOCK deliver: takes the lock briefly, every 20 ms.
# spool.pl LOCK clean: on a line of input, computes for 50 ms under the lock.
use strict;
use warnings;
use Fcntl qw(:flock);
use List::Util qw(max);
use Time::HiRes qw(CLOCK_PROCESS_CPUTIME_ID clock_gettime sleep time);

my ($path, $role) = @ARGV;
open my $lock, '>>', $path or die "$path: $!";
$| = 1;
if ($role eq 'clean') {
    print "ready\n";
    <STDIN>;
    flock $lock, LOCK_EX or die "flock: $!";
    my $until = clock_gettime(CLOCK_PROCESS_CPUTIME_ID) + 0.05;
    while (clock_gettime(CLOCK_PROCESS_CPUTIME_ID) < $until) {
        my $sum = 0;
        $sum += $_ for 1 .. 10_000;
    }
    flock $lock, LOCK_UN;
    <STDIN>;
    exit;
}
my $longest = 0;
for (1 .. 60) {
    my $started = time;
    flock $lock, LOCK_EX or die "flock: $!";
    flock $lock, LOCK_UN;
    $longest = max $longest, time - $started;
    sleep 0.02;
}
print "$longest\n";
