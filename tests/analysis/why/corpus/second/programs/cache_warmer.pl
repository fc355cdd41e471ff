# cache_warmer.pl PORT: for each line of input, looks some keys up and then stores one with `noreply`.
use strict;
use warnings;
use IO::Socket::INET;
use List::Util qw(max);
use Time::HiRes qw(time);

my $server = IO::Socket::INET->new("127.0.0.1:$ARGV[0]") or die "connect: $!";
my $longest = 0;
while (<STDIN>) {
    for my $key (1 .. 30) {
        my $started = time;
        print $server "get item$key\r\n";
        <$server> eq "END\r\n" or die "not a miss";
        $longest = max $longest, time - $started;
    }
    print $server "set warmed 0 0 1 noreply\r\n1\r\n";
}
print "$longest\n";
