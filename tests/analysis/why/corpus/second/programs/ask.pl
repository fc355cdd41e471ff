# ask.pl [--reconnect] PORT LINE COUNT: sends the line every 20 ms, and reads a line in answer.
use strict;
use warnings;
use IO::Socket::INET;
use List::Util qw(max);
use Time::HiRes qw(sleep time);

my $reconnect = $ARGV[0] eq '--reconnect' && shift;
my ($port, $line, $count) = @ARGV;
my ($longest, $server) = (0);
for (1 .. $count) {
    my $started = time;
    $server //= IO::Socket::INET->new("127.0.0.1:$port") or die "connect: $!";
    print $server "$line\r\n";
    defined <$server> or die "no answer";
    undef $server if $reconnect;
    $longest = max $longest, time - $started;
    sleep 0.02;
}
print "$longest\n";
