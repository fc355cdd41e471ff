// ledger MILLISECONDS: a reader waits for a shared mutex, which only its stack tells from a wait for work.
#include <chrono>
#include <cstdio>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <thread>
#include <unistd.h>

namespace bank {
template <typename Amount> class Ledger {
	std::shared_mutex guard;
	volatile Amount total = 0;

public:
	[[gnu::noinline]] void reconcile(std::promise<void> &taken, int milliseconds)
	{
		std::unique_lock lock(guard);
		taken.set_value();
		std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
		total = total + 1;
	}

	[[gnu::noinline]] Amount balance(const std::string &account)
	{
		std::shared_lock lock(guard);
		return total + account.size();
	}
};
}

int main(int, char **words)
{
	bank::Ledger<long> ledger;
	std::promise<void> taken;
	std::thread teller([&] {
		std::printf("%d %d\n", gettid(), getpid());
		taken.get_future().wait();
		ledger.balance(words[0]);
	});
	ledger.reconcile(taken, std::stoi(words[1]));
	teller.join();
}
